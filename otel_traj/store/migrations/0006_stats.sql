-- Worked out from data when it is written, so that statistics need not read the documents.
ALTER TABLE otel_traj.trajectories
    -- Null unless every answered model call has a price.
    ADD COLUMN cost_usd double precision,
    -- One record of fixed width a call. store/calls.py has the layouts.
    ADD COLUMN model_calls bytea NOT NULL DEFAULT '',
    ADD COLUMN tool_calls bytea NOT NULL DEFAULT '';
ALTER TABLE otel_traj.trajectories ALTER COLUMN model_calls SET STORAGE MAIN, ALTER COLUMN tool_calls SET STORAGE MAIN;
