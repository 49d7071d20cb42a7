ALTER TABLE otel_traj.traces
    -- What is staged, counting repeats until the trace is compacted. The bytes are those before compression.
    ADD COLUMN span_count bigint NOT NULL DEFAULT 0,
    ADD COLUMN byte_count bigint NOT NULL DEFAULT 0,
    -- The trace has reached a limit even without its repeats.
    ADD COLUMN is_full boolean NOT NULL DEFAULT false,
    -- Assemblies that began and never ended. A process that dies cannot report why, so they are counted beforehand.
    ADD COLUMN attempts smallint NOT NULL DEFAULT 0;
