"""The otel-traj program: receiver, REST API and command line."""
