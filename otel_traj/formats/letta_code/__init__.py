"""What Letta Code writes, as GenAI spans: one run for each user turn."""
