"""Reads what agent benchmarks and their agents write."""
