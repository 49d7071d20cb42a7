"""`otel-traj demo`: example agents, their tasks, and a scripted model to drive them."""
