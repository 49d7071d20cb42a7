-- Assembly state. One trace can hold several runs, and one run can span several traces.
CREATE TABLE otel_traj.traces (
    organization_id text NOT NULL,
    trace_id text COLLATE "C" NOT NULL,
    first_seen_at timestamptz NOT NULL DEFAULT now(),
    last_seen_at timestamptz NOT NULL DEFAULT now(),
    -- False while only ordinary spans have arrived. Such a trace is never assembled and expires early.
    relevant boolean NOT NULL,
    -- Spans have arrived since the last assembly. Without them, due_at is when a running run turns incomplete.
    changed boolean NOT NULL DEFAULT true,
    due_at timestamptz,
    -- Null once the revision window has closed. The row then stays to turn later spans away.
    expires_at timestamptz,
    -- Every trajectory that the trace has been part of.
    trajectory_ids text[] NOT NULL DEFAULT '{}',
    -- Why assembly set the trace aside.
    error text,
    PRIMARY KEY (organization_id, trace_id)
);
CREATE INDEX traces_due ON otel_traj.traces (due_at) WHERE due_at IS NOT NULL;
CREATE INDEX traces_expiry ON otel_traj.traces (expires_at) WHERE expires_at IS NOT NULL;
CREATE INDEX traces_set_aside ON otel_traj.traces (organization_id) WHERE error IS NOT NULL;

-- The observations that one request held for one trace.
CREATE TABLE otel_traj.staged (
    organization_id text NOT NULL,
    trace_id text COLLATE "C" NOT NULL,
    arrival bigint GENERATED ALWAYS AS IDENTITY,
    format smallint NOT NULL,
    body bytea NOT NULL,
    -- A database that publishes its tables for replication refuses to delete from one without a key.
    PRIMARY KEY (organization_id, trace_id, arrival)
);
ALTER TABLE otel_traj.staged ALTER body SET STORAGE EXTERNAL;

-- Traces whose keys match may hold parts of one run, and are assembled together.
CREATE TABLE otel_traj.join_keys (
    organization_id text NOT NULL,
    trace_id text COLLATE "C" NOT NULL,
    key text COLLATE "C" NOT NULL,
    PRIMARY KEY (organization_id, trace_id, key)
);
CREATE INDEX join_keys_key ON otel_traj.join_keys (organization_id, key);
