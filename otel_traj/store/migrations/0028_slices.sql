-- Copied from data, for filters and statistics. db/migrate.py fills them for the runs that are stored already.
ALTER TABLE otel_traj.trajectories
    -- Each value is text or a list of texts, as a filter gives it. Nested names are joined by dots.
    ADD attributes jsonb,
    ADD metrics jsonb,
    ADD system_prompt_hash text,
    ADD system_prompt_start text,
    -- For posted and imported data, whose id need not follow from its run id.
    ADD given_run_id text;
CREATE INDEX trajectories_attributes ON otel_traj.trajectories USING gin (attributes jsonb_path_ops)
    WITH (gin_pending_list_limit = 256) WHERE attributes IS NOT NULL;
CREATE INDEX trajectories_system_prompt ON otel_traj.trajectories (system_prompt_hash)
    WHERE system_prompt_hash IS NOT NULL;
CREATE INDEX trajectories_given_run_id ON otel_traj.trajectories USING hash (given_run_id)
    WHERE given_run_id IS NOT NULL;
