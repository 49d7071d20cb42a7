"""The otel-traj program: receiver, REST API and command line.

PYTEST_DONT_REWRITE: pytest would otherwise warn if this was imported before it, since we have a plugin.
"""
