"""Summaries, embeddings and search. docs/search.md explains them."""

from otel_traj.processing.embedder import Embedder
from otel_traj.processing.processor import Processor
from otel_traj.processing.search import Hit, SearchResult

__all__ = ["Embedder", "Hit", "Processor", "SearchResult"]
