"""Readers of attribute conventions."""
