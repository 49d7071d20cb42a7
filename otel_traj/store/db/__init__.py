"""Connections to Postgres, their timeouts, and the schema's migrations."""
