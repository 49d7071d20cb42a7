"""What an agent is told of earlier runs, and the tool with which it asks. docs/recall.md explains both.

In the agent's process, `tool.py` is the search tool, with its schema in `tool_schema.py`, and `playbook.py` fetches the
learnt rules. In the service, start at `selection.py`, which chooses the runs to show. `digests.py` reduces each one,
`causes.py` says why a bad one failed, and `text.py` writes what the model reads.
"""
