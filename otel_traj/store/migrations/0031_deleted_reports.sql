-- What tells a deleted run's other report where the two share no response id: the hash of its conversation's id, and
-- its time, from `listed_at` to `ended_at`. Only a session's run and a run of spans are reports on each other.
ALTER TABLE otel_traj.ledger ADD COLUMN was_session boolean, ADD COLUMN conversation bigint,
    ADD COLUMN ended_at timestamptz;
CREATE INDEX ledger_conversation ON otel_traj.ledger (organization_id, conversation) WHERE conversation IS NOT NULL;
CREATE INDEX ledger_sessions ON otel_traj.ledger (organization_id) WHERE was_session;
