-- Every id ever given out, also before its trajectory exists and after it is gone.
-- Writers lock in this order: traces, ledger, trajectories.
CREATE TABLE otel_traj.ledger (
    organization_id text NOT NULL,
    id text COLLATE "C" NOT NULL,
    -- The run id that the id was made from. Null until spans arrive, and for posted data.
    run_id text,
    -- Set when late spans showed the run to be part of another.
    successor_id text COLLATE "C",
    -- Spans no longer revise it: its data was posted or patched, its window closed, or it was deleted.
    frozen boolean NOT NULL DEFAULT false,
    deleted boolean NOT NULL DEFAULT false,
    -- Where a deleted trajectory stood in the list, so that paging can go on from it.
    listed_at timestamptz,
    reward double precision,
    reward_time_ns bigint,
    PRIMARY KEY (organization_id, id)
);
CREATE INDEX ledger_successor ON otel_traj.ledger (organization_id, successor_id) WHERE successor_id IS NOT NULL;

CREATE TABLE otel_traj.trajectories (
    key bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    organization_id text NOT NULL,
    id text COLLATE "C" NOT NULL,
    agent_id text NOT NULL,
    created_at timestamptz NOT NULL,
    updated_at timestamptz NOT NULL DEFAULT now(),
    -- Counts changes of data, so that a result computed from older data can be discarded.
    revision integer NOT NULL DEFAULT 1,
    -- Hash of what assembly last wrote, so that repeated spans write nothing.
    digest bytea,

    -- Copied from data, for filters and statistics.
    status text,
    outcome text,
    tools text[] NOT NULL DEFAULT '{}',
    models text[] NOT NULL DEFAULT '{}',
    group_id text,
    conversation_id text,
    user_id text,
    duration_ns bigint,
    step_count bigint,
    input_tokens bigint,
    output_tokens bigint,
    -- Hashes of the turns' response ids, by which an evaluation may name its run.
    responses bigint[] NOT NULL DEFAULT '{}',

    tags text[] NOT NULL DEFAULT '{}',
    -- The tags that spans have brought so far, so that a revision does not restore one that was removed.
    run_tags text[] NOT NULL DEFAULT '{}',
    reward double precision,
    direct_score double precision CHECK (direct_score BETWEEN 0 AND 1),
    reward_score double precision CHECK (reward_score BETWEEN 0 AND 1),
    judge_score double precision CHECK (judge_score BETWEEN 0 AND 1),
    rank_score double precision CHECK (rank_score BETWEEN 0 AND 1),
    outcome_score double precision GENERATED ALWAYS AS (coalesce(direct_score, reward_score, judge_score)) STORED,
    score_reasoning text,

    processing_state text NOT NULL DEFAULT 'pending',
    processing_error text,
    task text,
    searchable_summary text,
    lessons text[] NOT NULL DEFAULT '{}',
    -- json, not jsonb: that would reorder keys, which changes a prompt, and refuse NUL.
    data json NOT NULL,
    UNIQUE (organization_id, id)
);
CREATE INDEX trajectories_newest ON otel_traj.trajectories (organization_id, created_at, id);
CREATE INDEX trajectories_agent ON otel_traj.trajectories (organization_id, agent_id, created_at);
CREATE INDEX trajectories_group ON otel_traj.trajectories (organization_id, group_id) WHERE group_id IS NOT NULL;
CREATE INDEX trajectories_conversation ON otel_traj.trajectories (organization_id, conversation_id)
    WHERE conversation_id IS NOT NULL;
CREATE INDEX trajectories_responses ON otel_traj.trajectories USING gin (responses) WITH (gin_pending_list_limit = 512);
CREATE INDEX trajectories_user ON otel_traj.trajectories (organization_id, user_id) WHERE user_id IS NOT NULL;

-- Finished trajectories whose data is new or changed. A worker leases a row by moving due_at ahead.
CREATE TABLE otel_traj.processing_queue (
    trajectory_key bigint PRIMARY KEY REFERENCES otel_traj.trajectories ON DELETE CASCADE,
    revision integer NOT NULL,
    due_at timestamptz NOT NULL DEFAULT now(),
    attempts integer NOT NULL DEFAULT 0
);
CREATE INDEX processing_queue_due ON otel_traj.processing_queue (due_at);
