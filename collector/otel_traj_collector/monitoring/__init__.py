"""Metrics, logs, and the counts that `doctor` reads. docs/monitoring.md explains them."""
