"""Spans in, observations out. Only this package knows anybody's attribute names."""
