"""Summaries, embeddings, and the ranking of a search."""
