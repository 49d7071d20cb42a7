-- Finds the staged spans of a trajectory that is being deleted.
CREATE INDEX traces_trajectories ON otel_traj.traces USING gin (trajectory_ids) WITH (gin_pending_list_limit = 256)
    WHERE expires_at IS NOT NULL;

-- Deleted runs that assembly has met again and left out. The same round scrubs their spans and removes the row.
CREATE TABLE otel_traj.resurfaced (
    key bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    organization_id text NOT NULL,
    id text COLLATE "C" NOT NULL
);
