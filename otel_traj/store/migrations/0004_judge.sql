ALTER TABLE otel_traj.trajectories
    -- pending, done, failed or skipped. Null where no judge was named. processing_state covers the other steps only.
    ADD judge_state text,
    ADD judge_reason text,
    -- Set while searchable_summary and lessons are the judge's.
    ADD judged_at timestamptz,
    -- The tags that the judge added and nobody else asked for.
    ADD judge_tags text[] NOT NULL DEFAULT '{}',
    ADD judge_model text,
    ADD judge_input_tokens bigint,
    ADD judge_output_tokens bigint,
    ADD judge_cost_usd double precision;

-- A judgement is about one revision. As a trigger, this holds for every writer of data.
CREATE FUNCTION otel_traj.forget_judgement() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF NEW.judged_at IS NOT NULL THEN
        NEW.searchable_summary := NULL;
    END IF;
    NEW.tags := ARRAY(SELECT tag FROM unnest(NEW.tags) tag WHERE tag <> ALL(NEW.judge_tags) OR tag = ANY(NEW.run_tags));
    NEW.judge_tags := '{}';
    NEW.lessons := '{}';
    NEW.judge_score := NULL;
    NEW.rank_score := NULL;
    NEW.score_reasoning := NULL;
    NEW.judge_state := NULL;
    NEW.judge_reason := NULL;
    NEW.judged_at := NULL;
    NEW.judge_model := NULL;
    NEW.judge_input_tokens := NULL;
    NEW.judge_output_tokens := NULL;
    NEW.judge_cost_usd := NULL;
    RETURN NEW;
END $$;
CREATE TRIGGER forget_judgement BEFORE UPDATE OF revision ON otel_traj.trajectories FOR EACH ROW
    WHEN (NEW.revision <> OLD.revision AND (OLD.judge_state IS NOT NULL OR OLD.judge_score IS NOT NULL OR OLD.rank_score IS NOT NULL))
    EXECUTE FUNCTION otel_traj.forget_judgement();

-- Apart from processing_queue, so that a slow judge holds nothing else up. While a row has a holder, due_at ends its lease.
CREATE TABLE otel_traj.judge_queue (
    trajectory_key bigint PRIMARY KEY REFERENCES otel_traj.trajectories ON DELETE CASCADE,
    revision integer NOT NULL,
    due_at timestamptz NOT NULL DEFAULT now(),
    attempts integer NOT NULL DEFAULT 0,
    holder uuid
);
CREATE INDEX judge_queue_due ON otel_traj.judge_queue (due_at);

-- The calls of all workers that run or wait, in order of arrival, with the tokens that each expects to use.
CREATE TABLE otel_traj.judge_calls (
    ticket bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    tokens bigint NOT NULL,
    started boolean NOT NULL DEFAULT false,
    expires_at timestamptz NOT NULL
);

-- Days are UTC.
CREATE TABLE otel_traj.judge_usage (
    day date PRIMARY KEY,
    tokens bigint NOT NULL
);
