"""Reads files as people save them, for every importer."""
