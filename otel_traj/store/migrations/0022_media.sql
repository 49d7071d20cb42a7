-- An image, sound or other file is a row of `histories` with only a `body`. A message names its files here. A staged
-- row or a run names its own among its `histories`, which the functions that read histories pass over.
ALTER TABLE otel_traj.histories ADD files bytea[];
CREATE INDEX histories_files ON otel_traj.histories USING gin (files) WITH (fastupdate = off) WHERE files IS NOT NULL;

CREATE OR REPLACE FUNCTION otel_traj.history_messages(ends bytea[]) RETURNS bytea[] LANGUAGE plpgsql STABLE STRICT
SET enable_seqscan = off SET jit = off AS $$
BEGIN
    RETURN ARRAY(
        WITH RECURSIVE nodes (history, depth, parent, message) AS (
            SELECT history, 0, key, NULL::bytea FROM unnest(ends) WITH ORDINALITY AS given (key, history)
            UNION ALL SELECT n.history, n.depth + 1, h.parent, h.message
            FROM nodes n, LATERAL (SELECT parent, message FROM otel_traj.histories WHERE key = n.parent LIMIT 1) h
        )
        SELECT (SELECT body FROM otel_traj.histories WHERE key = n.message) FROM nodes n
        WHERE n.message IS NOT NULL ORDER BY history, depth DESC
    );
END $$;

CREATE OR REPLACE FUNCTION otel_traj.history_nodes(ends bytea[]) RETURNS TABLE (key bytea, parent bytea, message bytea)
LANGUAGE sql STABLE SET enable_seqscan = off SET jit = off AS $$
    WITH RECURSIVE nodes AS (
        SELECT key, parent, message FROM otel_traj.histories WHERE key = ANY(ends) AND message IS NOT NULL
        UNION SELECT h.* FROM nodes n,
            LATERAL (SELECT key, parent, message FROM otel_traj.histories WHERE key = n.parent LIMIT 1) h
    )
    SELECT * FROM nodes
$$;

CREATE OR REPLACE FUNCTION otel_traj.history_is_used(wanted bytea) RETURNS boolean LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN EXISTS (SELECT FROM otel_traj.histories WHERE parent = wanted)
        OR EXISTS (SELECT FROM otel_traj.histories WHERE message = wanted)
        OR EXISTS (SELECT FROM otel_traj.histories WHERE files IS NOT NULL AND files @> ARRAY[wanted])
        OR EXISTS (SELECT FROM otel_traj.trajectories WHERE histories IS NOT NULL AND histories @> ARRAY[wanted])
        OR EXISTS (SELECT FROM otel_traj.staged WHERE histories IS NOT NULL AND histories @> ARRAY[wanted]);
END $$;

CREATE OR REPLACE FUNCTION otel_traj.delete_unused_histories(most integer) RETURNS boolean LANGUAGE plpgsql
SET enable_seqscan = off SET jit = off SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    pending bytea[];
    unused bytea[];
    locked bytea[];
    checked integer;
BEGIN
    -- Two at once could each delete one of a node's two children, and both keep the node.
    PERFORM pg_advisory_xact_lock(hashtextextended('otel_traj.histories', 0));
    WITH taken AS (
        DELETE FROM otel_traj.history_queue
        WHERE position = ANY(ARRAY(SELECT position FROM otel_traj.history_queue ORDER BY position LIMIT most))
        RETURNING key
    )
    SELECT array_agg(key), count(*) INTO pending, checked FROM taken;
    WHILE pending IS NOT NULL LOOP
        unused := ARRAY(
            SELECT key FROM otel_traj.histories WHERE key = ANY(pending) AND NOT otel_traj.history_is_used(key));
        locked := ARRAY(SELECT key FROM otel_traj.histories WHERE key = ANY(unused) FOR UPDATE SKIP LOCKED);
        INSERT INTO otel_traj.history_queue (key) SELECT unnest(unused) EXCEPT SELECT unnest(locked);
        -- Checked again: a writer may have committed just before the lock.
        WITH gone AS (
            DELETE FROM otel_traj.histories WHERE key = ANY(locked) AND NOT otel_traj.history_is_used(key)
            RETURNING ARRAY[parent, message] || files AS keys
        )
        SELECT array_agg(key) INTO pending FROM gone, unnest(keys) key WHERE key IS NOT NULL;
        checked := checked + coalesce(cardinality(pending), 0);
        IF checked >= most THEN
            INSERT INTO otel_traj.history_queue (key) SELECT unnest(pending);
            RETURN true;
        END IF;
    END LOOP;
    RETURN false;
END $$;
