"""An LLM's scores, summaries and lessons. docs/judge.md explains them."""
