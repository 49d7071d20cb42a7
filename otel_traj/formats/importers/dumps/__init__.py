"""The files of other tracing tools, read back into spans, so that the dialects do the rest."""
