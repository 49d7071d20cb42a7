"""Sees model calls in the HTTP clients that make them."""
