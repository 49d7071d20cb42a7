"""What an agent is told of earlier runs, and the tool with which it asks. docs/recall.md explains both."""
