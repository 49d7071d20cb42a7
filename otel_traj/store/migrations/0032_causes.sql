-- What the judge says made a run fail, where the runs themselves did not show it. A row is made when the judge is asked.
CREATE TABLE otel_traj.causes (
    trajectory_key bigint PRIMARY KEY REFERENCES otel_traj.trajectories ON DELETE CASCADE,
    -- What the judge is told beside the run. It quotes no other run.
    evidence text[] NOT NULL,
    -- pending, done or failed.
    state text NOT NULL DEFAULT 'pending',
    -- Why there is no answer.
    reason text,
    -- Null if the judge found no cause.
    title text,
    detail text,
    turn integer,
    tool text,
    -- The title's vector, and the name of the model that made it.
    embedding real[],
    embedding_model text
);

-- A table of its own, because a run may wait for its score and its cause at once.
CREATE TABLE otel_traj.cause_queue (
    trajectory_key bigint PRIMARY KEY REFERENCES otel_traj.causes ON DELETE CASCADE,
    revision integer NOT NULL,
    due_at timestamptz NOT NULL DEFAULT now(),
    attempts integer NOT NULL DEFAULT 0,
    holder uuid
);
CREATE INDEX cause_queue_due ON otel_traj.cause_queue (due_at);

-- A cause is about one revision, and may quote text that the next one lacks.
CREATE FUNCTION otel_traj.forget_cause() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    DELETE FROM otel_traj.causes WHERE trajectory_key = NEW.key;
    RETURN NULL;
END $$;
CREATE TRIGGER forget_cause AFTER UPDATE OF revision ON otel_traj.trajectories FOR EACH ROW
    WHEN (NEW.revision <> OLD.revision) EXECUTE FUNCTION otel_traj.forget_cause();
