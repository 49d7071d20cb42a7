"""Decides which run a call belongs to: the one that `run()` marks, or one that is inferred."""
