CREATE TABLE otel_traj.playbook_versions (
    organization_id text NOT NULL,
    agent_id text NOT NULL,
    version integer NOT NULL,
    -- learning/versions.py's Version. The text follows from its rules.
    body jsonb NOT NULL,
    state text NOT NULL GENERATED ALWAYS AS (body ->> 'state') STORED,
    -- When its trial is next looked at. A worker leases the look by moving this ahead.
    due_at timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (organization_id, agent_id, version)
);
CREATE INDEX playbook_versions_due ON otel_traj.playbook_versions (due_at) WHERE state = 'on_trial';

-- The runs that any version's rules name. A row outlives a pruned run, so that a later erasure still reaches its rules.
CREATE TABLE otel_traj.playbook_support (
    organization_id text NOT NULL,
    trajectory_id text COLLATE "C" NOT NULL,
    agent_id text NOT NULL,
    -- Hashes of the run's users and its conversation.
    subjects bigint[] NOT NULL,
    pruned boolean NOT NULL DEFAULT false,
    -- The run was erased. No version is read until its rules have lost the run, and the row then goes.
    withdrawn boolean NOT NULL,
    PRIMARY KEY (organization_id, trajectory_id, agent_id)
);
CREATE INDEX playbook_support_withdrawn ON otel_traj.playbook_support (organization_id, agent_id) WHERE withdrawn;

CREATE FUNCTION otel_traj.withdraw_support() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    UPDATE otel_traj.playbook_support SET withdrawn = true
    WHERE organization_id = NEW.organization_id AND trajectory_id = NEW.id AND NOT pruned;
    RETURN NULL;
END $$;
CREATE TRIGGER withdraw_support AFTER UPDATE OF deleted ON otel_traj.ledger FOR EACH ROW
    WHEN (NEW.deleted AND NOT OLD.deleted) EXECUTE FUNCTION otel_traj.withdraw_support();
