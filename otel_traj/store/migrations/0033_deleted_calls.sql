-- What tells a deleted run's other report where one of the two names no conversation: a number for each model call,
-- which is the hash of its response's id, or its two token counts.
ALTER TABLE otel_traj.ledger ADD COLUMN calls bigint[];
CREATE INDEX ledger_calls ON otel_traj.ledger USING gin (calls) WHERE calls IS NOT NULL;
