-- Every model that has vectors. Each process renews used_at for its own, and a model that none renews is retired.
CREATE TABLE otel_traj.embedding_models (
    model text COLLATE "C" PRIMARY KEY,
    used_at timestamptz NOT NULL DEFAULT now(),
    -- Whether the runs that were embedded before this model came have been queued for it.
    backlog_queued boolean NOT NULL DEFAULT false
);

-- Runs that another model has embedded and this one has not. A worker leases a row by moving due_at ahead.
-- No foreign key, so that queueing a whole store locks no run. A deleted run's row goes when its turn comes.
CREATE TABLE otel_traj.reembedding_queue (
    model text COLLATE "C" NOT NULL,
    trajectory_key bigint NOT NULL,
    due_at timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (model, trajectory_key)
);
