-- Users and conversations that were erased lately. A run that had begun by then may name its user only afterwards.
CREATE TABLE otel_traj.erased_subjects (
    organization_id text NOT NULL,
    -- A hash of the field and the id.
    digest bytea NOT NULL,
    erased_at timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (organization_id, digest)
);
CREATE INDEX erased_subjects_age ON otel_traj.erased_subjects (erased_at);

-- Assembly keeps the window of an unfinished run open, so it has to see those that are waiting already.
UPDATE otel_traj.traces t SET due_at = now()
WHERE expires_at IS NOT NULL AND due_at IS NULL AND error IS NULL AND EXISTS (
    SELECT FROM otel_traj.trajectories r
    WHERE r.organization_id = t.organization_id AND r.id = ANY(t.trajectory_ids) AND r.status = 'incomplete'
);
