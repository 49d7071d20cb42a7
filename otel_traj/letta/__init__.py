"""Letta: its client, its stored runs and Letta Code. docs/letta.md is the manual."""
