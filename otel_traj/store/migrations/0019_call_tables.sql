-- Only development versions before 0011 wrote documents to `data`.
ALTER TABLE otel_traj.trajectories DROP CONSTRAINT trajectories_have_data;
DO $$
DECLARE
    unpacked bigint := (SELECT count(*) FROM otel_traj.trajectories WHERE data IS NOT NULL);
BEGIN
    IF unpacked > 0 THEN
        RAISE EXCEPTION USING MESSAGE = 'This otel-traj cannot read the column otel_traj.trajectories.data, which holds '
            || unpacked || ' of the runs. Nothing was changed: save the runs with `otel-traj export` of the version '
            || 'that you ran before, then `otel-traj import` them into a new database.';
    END IF;
END $$;
ALTER TABLE otel_traj.trajectories DROP data, ALTER packed_data SET NOT NULL;

-- Both tables are derived from a run's document whenever it is written. Null is unknown.
-- db/migrate.py fills them for the runs that are stored already.
CREATE TABLE otel_traj.model_calls (
    trajectory_key bigint NOT NULL REFERENCES otel_traj.trajectories ON DELETE CASCADE,
    duration_ns bigint,
    cost_usd double precision,
    -- The index in data.turns.
    turn integer NOT NULL,
    input_tokens integer,
    output_tokens integer,
    failed boolean NOT NULL,
    organization_id text NOT NULL,
    model text,
    -- The name that was asked for, or else the model's.
    request_model text,
    error text,
    PRIMARY KEY (trajectory_key, turn)
);
-- Shows which model answers to which name. Longer names would not fit in an index entry.
CREATE INDEX model_calls_names ON otel_traj.model_calls (organization_id, model, request_model)
    WHERE NOT failed AND octet_length(model || request_model) <= 1000;

CREATE TABLE otel_traj.tool_calls (
    trajectory_key bigint NOT NULL REFERENCES otel_traj.trajectories ON DELETE CASCADE,
    -- Only where a span measured it.
    duration_ns bigint,
    -- From 0, one thread after another. A number is skipped between threads, so only consecutive calls are neighbours.
    position integer NOT NULL,
    turn integer NOT NULL,
    failed boolean NOT NULL,
    tool text NOT NULL,
    -- For a failed call: what went wrong, and the same with # for each id and number.
    error text,
    error_pattern text,
    PRIMARY KEY (trajectory_key, position)
);
CREATE INDEX tool_calls_failed ON otel_traj.tool_calls (tool, trajectory_key) WHERE failed;
