ALTER TABLE otel_traj.trajectories DROP model_calls, DROP tool_calls;
