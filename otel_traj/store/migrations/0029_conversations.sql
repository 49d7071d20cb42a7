-- What links a run to the earlier one that it continues. store/records/linking.py keeps it, and writes the result to
-- trajectories.conversation_id.
CREATE TABLE otel_traj.conversation_links (
    trajectory_key bigint PRIMARY KEY REFERENCES otel_traj.trajectories ON DELETE CASCADE,
    -- No foreign key: a run stays in its conversation when its parent is deleted.
    parent_key bigint,
    started_at timestamptz NOT NULL,
    -- The fields of document/conversations.py's Keys. A need goes once it can no longer change the choice of a parent.
    request bigint,
    offers bigint[] NOT NULL,
    needs bigint[] NOT NULL,
    has_user boolean NOT NULL,
    -- Its own history does not show what it is about, so its summary quotes the tasks of earlier runs.
    quotes_earlier boolean NOT NULL,
    -- The conversation that the run itself names.
    given_id text
);
CREATE INDEX conversation_links_parent ON otel_traj.conversation_links (parent_key) WHERE parent_key IS NOT NULL;
CREATE INDEX conversation_links_offers ON otel_traj.conversation_links USING gin (offers) WITH (fastupdate = off);
CREATE INDEX conversation_links_needs ON otel_traj.conversation_links USING gin (needs) WITH (fastupdate = off);

-- The tasks that a run's summary may quote, oldest first: those of the three runs before it, which are its user's own.
CREATE FUNCTION otel_traj.earlier_tasks(run bigint) RETURNS text[] LANGUAGE plpgsql STABLE AS $$
DECLARE
    tasks text[] := '{}';
    task text;
BEGIN
    SELECT parent_key INTO run FROM otel_traj.conversation_links WHERE trajectory_key = run AND quotes_earlier;
    WHILE run IS NOT NULL AND cardinality(tasks) < 3 LOOP
        SELECT t.task, l.parent_key INTO task, run
        FROM otel_traj.conversation_links l JOIN otel_traj.trajectories t ON t.key = l.trajectory_key
        WHERE l.trajectory_key = run;
        EXIT WHEN NOT FOUND;
        tasks := coalesce(task, '') || tasks;
    END LOOP;
    RETURN tasks;
END $$;

-- When a run goes or changes, what quotes it goes in the same transaction, and is made again.
CREATE FUNCTION otel_traj.forget_quotes() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE
    level bigint[] := ARRAY[OLD.trajectory_key];
    runs bigint[] := CASE WHEN OLD.quotes_earlier THEN level END;
    quoting bigint[];
BEGIN
    FOR depth IN 1..3 LOOP
        SELECT array_agg(trajectory_key), array_agg(trajectory_key) FILTER (WHERE quotes_earlier) INTO level, quoting
        FROM otel_traj.conversation_links WHERE parent_key = ANY(level);
        EXIT WHEN level IS NULL;
        runs := runs || quoting;
    END LOOP;
    IF runs IS NOT NULL THEN
        UPDATE otel_traj.trajectories SET processing_state = 'pending',
            searchable_summary = CASE WHEN judged_at IS NOT NULL THEN searchable_summary END
        WHERE key = ANY(runs);
        DELETE FROM otel_traj.search_words WHERE trajectory_key = ANY(runs);
        DELETE FROM otel_traj.embeddings WHERE trajectory_key = ANY(runs);
        INSERT INTO otel_traj.processing_queue (trajectory_key, revision)
        SELECT key, revision FROM otel_traj.trajectories WHERE key = ANY(runs)
        ON CONFLICT (trajectory_key) DO UPDATE SET due_at = now(), attempts = 0, holder = NULL;
    END IF;
    RETURN NULL;
END $$;
CREATE TRIGGER forget_deleted AFTER DELETE ON otel_traj.conversation_links FOR EACH ROW
    EXECUTE FUNCTION otel_traj.forget_quotes();
CREATE TRIGGER forget_changed AFTER UPDATE ON otel_traj.conversation_links FOR EACH ROW
    WHEN ((OLD.parent_key, OLD.offers) IS DISTINCT FROM (NEW.parent_key, NEW.offers))
    EXECUTE FUNCTION otel_traj.forget_quotes();

-- Writers only add rows here, so they never wait for the job that takes them.
CREATE TABLE otel_traj.linking_queue (
    position bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    trajectory_key bigint NOT NULL
);

CREATE FUNCTION otel_traj.queue_for_linking() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO otel_traj.linking_queue (trajectory_key) VALUES (NEW.key);
    RETURN NULL;
END $$;
CREATE TRIGGER queue_for_linking AFTER INSERT OR UPDATE OF packed_data ON otel_traj.trajectories FOR EACH ROW
    WHEN (NEW.status <> 'running' AND NOT NEW.is_session) EXECUTE FUNCTION otel_traj.queue_for_linking();

INSERT INTO otel_traj.linking_queue (trajectory_key)
SELECT key FROM otel_traj.trajectories WHERE status <> 'running' AND NOT is_session ORDER BY created_at;

-- Gives a conversation's runs in order, and tells whether a run is its last.
DROP INDEX otel_traj.trajectories_conversation;
CREATE INDEX trajectories_conversation ON otel_traj.trajectories (organization_id, conversation_id, created_at)
    WHERE conversation_id IS NOT NULL;
CREATE INDEX trajectories_in_conversations ON otel_traj.trajectories (organization_id, created_at, id)
    WHERE conversation_id IS NOT NULL;
