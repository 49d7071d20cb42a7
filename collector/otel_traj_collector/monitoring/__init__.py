"""Metrics and logs. docs/monitoring.md explains them."""
