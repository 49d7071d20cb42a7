-- What people and evaluators said of a run. It may come before the run, so there is no foreign key: whoever holds the
-- lock on the ledger's row writes, moves or deletes the run's feedback.
CREATE TABLE otel_traj.feedback (
    key bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    organization_id text NOT NULL,
    -- Empty while no stored run has the response or the conversation.
    trajectory_id text COLLATE "C" NOT NULL,
    name text NOT NULL,
    value double precision,
    comment text,
    response_id text,
    conversation_id text,
    created_at timestamptz NOT NULL,
    -- Hash of the five columns before created_at, so that a repeated delivery adds no row.
    digest bytea NOT NULL,
    -- The hash of response_id, as trajectories.responses holds it.
    response bigint,
    -- When it arrived, as long as its run may be missing or may turn out to be another.
    pending_since timestamptz
);
CREATE UNIQUE INDEX feedback_run ON otel_traj.feedback (organization_id, trajectory_id, digest);
CREATE INDEX feedback_response ON otel_traj.feedback (response) WHERE pending_since IS NOT NULL;
CREATE INDEX feedback_conversation ON otel_traj.feedback (conversation_id) WHERE conversation_id IS NOT NULL;
CREATE INDEX feedback_pending ON otel_traj.feedback (pending_since) WHERE pending_since IS NOT NULL;
