-- Finds the staged spans of a trajectory that is being deleted.
CREATE INDEX traces_trajectories ON otel_traj.traces USING gin (trajectory_ids) WITH (gin_pending_list_limit = 256)
    WHERE expires_at IS NOT NULL;
