-- The figures of runs that were pruned while their trial ran. Without them, pruning by score would choose its verdict.
-- They go when the trial ends.
CREATE TABLE otel_traj.pruned_trial_runs (
    organization_id text NOT NULL,
    agent_id text NOT NULL,
    trial text NOT NULL,
    trajectory_id text COLLATE "C" NOT NULL,
    unit text COLLATE "C" NOT NULL,
    version text,
    created_at timestamptz NOT NULL,
    status text,
    score double precision,
    tokens double precision,
    cost_usd double precision,
    PRIMARY KEY (organization_id, agent_id, trial, trajectory_id)
);
