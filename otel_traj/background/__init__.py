"""Summaries, embeddings and search. docs/search.md explains them."""

from otel_traj.background.processor import Processor
from otel_traj.search.embedder import Embedder
from otel_traj.search.ranking import Hit, SearchResult

__all__ = ["Embedder", "Hit", "Processor", "SearchResult"]
