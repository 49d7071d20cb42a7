"""Asks a changed model the steps of recorded runs. Recordings answer its tool calls, so no tool ever runs."""
