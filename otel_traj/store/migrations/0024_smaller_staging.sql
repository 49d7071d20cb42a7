-- Both indexes held every key. An index of traces alone holds each trace once, however many keys it has.
DROP INDEX otel_traj.join_keys_key;
ALTER TABLE otel_traj.join_keys DROP CONSTRAINT join_keys_pkey, ADD PRIMARY KEY (organization_id, key, trace_id);
CREATE INDEX join_keys_trace ON otel_traj.join_keys (organization_id, trace_id);

-- Two rows of this size fit in a page, which is cheaper to write and to read than their pieces in the TOAST table.
ALTER TABLE otel_traj.staged SET (toast_tuple_target = 4064);

-- The nodes of these histories, each once, back to those that the caller has already.
DROP FUNCTION otel_traj.history_nodes;
CREATE FUNCTION otel_traj.history_nodes(ends bytea[], known bytea[]) RETURNS TABLE (key bytea, parent bytea, message bytea)
LANGUAGE sql STABLE SET enable_seqscan = off SET jit = off AS $$
    WITH RECURSIVE nodes AS (
        SELECT key, parent, message FROM otel_traj.histories WHERE key = ANY(ends) AND message IS NOT NULL
        UNION SELECT h.* FROM nodes n,
            LATERAL (SELECT key, parent, message FROM otel_traj.histories WHERE key = n.parent LIMIT 1) h
        WHERE n.parent <> ALL(known)
    )
    SELECT * FROM nodes
$$;
