"""Follows Letta Code's local store. Its files are read by formats/letta_code."""
