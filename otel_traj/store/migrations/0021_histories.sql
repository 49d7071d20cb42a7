-- Message histories, each message and each prefix stored once. A key is a hash of the row and its organisation.
-- A row is either a message (`body`), or a node: the history `parent` followed by `message`.
CREATE TABLE otel_traj.histories (
    key bytea PRIMARY KEY,
    parent bytea,
    message bytea,
    -- Compressed with zstd.
    body bytea
);
ALTER TABLE otel_traj.histories ALTER body SET STORAGE EXTERNAL, SET (toast_tuple_target = 8160);
CREATE INDEX histories_parent ON otel_traj.histories (parent) WHERE parent IS NOT NULL;
CREATE INDEX histories_message ON otel_traj.histories (message) WHERE message IS NOT NULL;

-- The last nodes of the histories that a row needs. Null if there are none.
ALTER TABLE otel_traj.trajectories ADD histories bytea[];
ALTER TABLE otel_traj.staged ADD histories bytea[];
CREATE INDEX trajectories_histories ON otel_traj.trajectories USING gin (histories) WITH (fastupdate = off)
    WHERE histories IS NOT NULL;
CREATE INDEX staged_histories ON otel_traj.staged USING gin (histories) WITH (fastupdate = off)
    WHERE histories IS NOT NULL;

-- Keys that may have lost their last reference. As triggers fill it, this holds for every way of deleting.
CREATE TABLE otel_traj.history_queue (
    position bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    key bytea NOT NULL
);
CREATE FUNCTION otel_traj.release_histories() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO otel_traj.history_queue (key) SELECT unnest(OLD.histories);
    RETURN NULL;
END $$;
CREATE TRIGGER release_deleted AFTER DELETE ON otel_traj.trajectories FOR EACH ROW
    WHEN (OLD.histories IS NOT NULL) EXECUTE FUNCTION otel_traj.release_histories();
CREATE TRIGGER release_replaced AFTER UPDATE OF histories ON otel_traj.trajectories FOR EACH ROW
    WHEN (OLD.histories IS DISTINCT FROM NEW.histories) EXECUTE FUNCTION otel_traj.release_histories();
CREATE TRIGGER release_deleted AFTER DELETE ON otel_traj.staged FOR EACH ROW
    WHEN (OLD.histories IS NOT NULL) EXECUTE FUNCTION otel_traj.release_histories();
CREATE TRIGGER release_replaced AFTER UPDATE OF histories ON otel_traj.staged FOR EACH ROW
    WHEN (OLD.histories IS DISTINCT FROM NEW.histories) EXECUTE FUNCTION otel_traj.release_histories();

-- The functions below follow one key at a time. Their settings keep a plan that was made for a small table from
-- reading the whole table at each step.

-- The messages of these histories, one history after another. It sees the snapshot of the query that calls it, so a
-- row and its histories are read together even while the row is being deleted.
CREATE FUNCTION otel_traj.history_messages(ends bytea[]) RETURNS bytea[] LANGUAGE plpgsql STABLE STRICT
SET enable_seqscan = off SET jit = off AS $$
BEGIN
    RETURN ARRAY(
        WITH RECURSIVE nodes (history, depth, parent, message) AS (
            SELECT history, 0, key, NULL::bytea FROM unnest(ends) WITH ORDINALITY AS given (key, history)
            UNION ALL SELECT n.history, n.depth + 1, h.parent, h.message
            FROM nodes n, LATERAL (SELECT parent, message FROM otel_traj.histories WHERE key = n.parent LIMIT 1) h
        )
        SELECT (SELECT body FROM otel_traj.histories WHERE key = n.message) FROM nodes n
        WHERE depth > 0 ORDER BY history, depth DESC
    );
END $$;

-- The nodes of these histories, each once, however many of the histories share it.
CREATE FUNCTION otel_traj.history_nodes(ends bytea[]) RETURNS TABLE (key bytea, parent bytea, message bytea)
LANGUAGE sql STABLE SET enable_seqscan = off SET jit = off AS $$
    WITH RECURSIVE nodes AS (
        SELECT key, parent, message FROM otel_traj.histories WHERE key = ANY(ends)
        UNION SELECT h.* FROM nodes n,
            LATERAL (SELECT key, parent, message FROM otel_traj.histories WHERE key = n.parent LIMIT 1) h
    )
    SELECT * FROM nodes
$$;

CREATE FUNCTION otel_traj.history_is_used(wanted bytea) RETURNS boolean LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN EXISTS (SELECT FROM otel_traj.histories WHERE parent = wanted)
        OR EXISTS (SELECT FROM otel_traj.histories WHERE message = wanted)
        OR EXISTS (SELECT FROM otel_traj.trajectories WHERE histories IS NOT NULL AND histories @> ARRAY[wanted])
        OR EXISTS (SELECT FROM otel_traj.staged WHERE histories IS NOT NULL AND histories @> ARRAY[wanted]);
END $$;

-- Deletes the queued rows that nothing uses, then those that only they used. Returns true if it stopped at `most`.
-- A writer locks the rows that it builds on until it commits. Those stay queued, since the writer may yet fail.
CREATE FUNCTION otel_traj.delete_unused_histories(most integer) RETURNS boolean LANGUAGE plpgsql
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
            RETURNING parent, message
        )
        SELECT array_agg(key) INTO pending FROM gone, unnest(ARRAY[parent, message]) key WHERE key IS NOT NULL;
        checked := checked + coalesce(cardinality(pending), 0);
        IF checked >= most THEN
            INSERT INTO otel_traj.history_queue (key) SELECT unnest(pending);
            RETURN true;
        END IF;
    END LOOP;
    RETURN false;
END $$;
