-- Runs of one task share its vector. The hash covers the organisation and the task as it was embedded.
ALTER TABLE otel_traj.embeddings ADD COLUMN task_hash bytea;
CREATE INDEX embeddings_task_hash ON otel_traj.embeddings (task_hash) WHERE task_hash IS NOT NULL;
