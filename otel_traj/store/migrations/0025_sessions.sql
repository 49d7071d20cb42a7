-- A run from a coding agent's session. Only an organisation that has one looks for second reports of its runs.
ALTER TABLE otel_traj.trajectories ADD COLUMN is_session boolean NOT NULL DEFAULT false;
CREATE INDEX trajectories_sessions ON otel_traj.trajectories (organization_id) WHERE is_session;

-- The hash of a deleted run's last response id, so that its session's file does not bring it back.
ALTER TABLE otel_traj.ledger ADD COLUMN last_response bigint;
CREATE INDEX ledger_last_response ON otel_traj.ledger (organization_id, last_response) WHERE last_response IS NOT NULL;
