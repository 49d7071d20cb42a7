-- The document as zstd-compressed JSON. That is smaller than Postgres's own compression makes it, for a fraction of
-- the CPU. A row that was written before keeps its `data` until it is written again.
ALTER TABLE otel_traj.trajectories
    ADD packed_data bytea,
    ALTER data DROP NOT NULL,
    ADD CONSTRAINT trajectories_have_data CHECK (data IS NOT NULL OR packed_data IS NOT NULL) NOT VALID;
ALTER TABLE otel_traj.trajectories ALTER packed_data SET STORAGE EXTERNAL;
