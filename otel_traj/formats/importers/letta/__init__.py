"""Letta's files: Letta Code's store and stream, and Letta's trajectory format."""
