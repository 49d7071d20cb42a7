-- How both runs and queries are split into words. Punctuation goes first: Postgres would read ORD-4821 as
-- 'ord' and '-4821', which a search for 4821 misses.
CREATE FUNCTION otel_traj.words(text) RETURNS tsvector LANGUAGE sql IMMUTABLE PARALLEL SAFE
AS $$ SELECT strip(to_tsvector('pg_catalog.english', regexp_replace($1, '[[:punct:]]+', ' ', 'g'))) $$;

-- Written by processing, so that ingest does not pay for it.
CREATE TABLE otel_traj.search_words (
    trajectory_key bigint PRIMARY KEY REFERENCES otel_traj.trajectories ON DELETE CASCADE,
    words tsvector NOT NULL
);
-- Every search reads the list of pending entries whole, so it is kept short.
CREATE INDEX search_words_words ON otel_traj.search_words USING gin (words) WITH (gin_pending_list_limit = 128);

-- Until then a run is found by the start of its task.
CREATE INDEX trajectories_unprocessed_words ON otel_traj.trajectories USING gin (otel_traj.words(left(task, 500)))
    WITH (gin_pending_list_limit = 256) WHERE processing_state <> 'done' AND status IS DISTINCT FROM 'running';

-- The columns have no fixed width. Each model gets partial HNSW indexes of its own when it is first used.
CREATE TABLE otel_traj.embeddings (
    trajectory_key bigint NOT NULL REFERENCES otel_traj.trajectories ON DELETE CASCADE,
    model text COLLATE "C" NOT NULL,
    task @vector@.halfvec,
    summary @vector@.halfvec NOT NULL,
    PRIMARY KEY (trajectory_key, model)
);
