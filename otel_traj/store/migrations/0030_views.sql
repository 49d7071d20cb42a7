-- The stable way to read runs with SQL. docs/tables.md explains the columns, which the Parquet export shares.
-- Users build views on these, so a later migration uses CREATE OR REPLACE, and only adds columns at the end.
CREATE VIEW otel_traj.v_feedback AS
SELECT t.id AS trajectory_id, t.organization_id, t.agent_id, t.created_at AS run_created_at,
    f.created_at, f.name, f.value, f.comment, f.response_id, f.conversation_id,
    f.value IS NOT NULL AND NOT EXISTS (
        SELECT FROM otel_traj.feedback later
        WHERE (later.organization_id, later.trajectory_id, later.name) = (f.organization_id, f.trajectory_id, f.name)
            AND later.value IS NOT NULL
            AND (later.created_at, later.value, coalesce(later.comment, '') COLLATE "C", later.key)
                > (f.created_at, f.value, coalesce(f.comment, '') COLLATE "C", f.key)
    ) AS is_latest
FROM otel_traj.feedback f
JOIN otel_traj.trajectories t ON (t.organization_id, t.id) = (f.organization_id, f.trajectory_id);

CREATE VIEW otel_traj.v_runs AS
SELECT t.id AS trajectory_id, t.organization_id, t.agent_id, coalesce(t.given_run_id, l.run_id) AS run_id,
    t.conversation_id, t.user_id, t.group_id, t.created_at, t.updated_at, t.duration_ns,
    t.task, t.searchable_summary AS summary, t.status, t.outcome,
    coalesce(t.outcome_score < 0.5, t.status = 'failed', false) AS failed,
    t.reward, t.outcome_score, t.judge_score, t.rank_score,
    CASE WHEN t.direct_score IS NOT NULL THEN 'direct' WHEN t.reward_score IS NOT NULL THEN 'reward'
         WHEN t.judge_score IS NOT NULL THEN 'judge' END AS score_source,
    t.step_count, t.input_tokens, t.output_tokens, t.cost_usd, t.tags, t.models, t.tools, t.lessons,
    t.system_prompt_hash, coalesce(t.attributes, '{}') AS attributes,
    coalesce(t.metrics, '{}') || coalesce((
        SELECT jsonb_object_agg(f.name, f.value ORDER BY f.created_at, f.value) FROM otel_traj.feedback f
        WHERE (f.organization_id, f.trajectory_id) = (t.organization_id, t.id) AND f.value IS NOT NULL
    ), '{}') AS metrics
FROM otel_traj.trajectories t
LEFT JOIN otel_traj.ledger l ON (l.organization_id, l.id) = (t.organization_id, t.id);

CREATE VIEW otel_traj.v_turns AS
SELECT t.id AS trajectory_id, t.organization_id, t.agent_id, t.created_at AS run_created_at,
    c.turn::bigint, c.model, c.request_model, c.duration_ns, c.input_tokens::bigint, c.output_tokens::bigint,
    c.cost_usd, c.failed, c.error
FROM otel_traj.model_calls c JOIN otel_traj.trajectories t ON t.key = c.trajectory_key;

CREATE VIEW otel_traj.v_tool_calls AS
SELECT t.id AS trajectory_id, t.organization_id, t.agent_id, t.created_at AS run_created_at,
    c.turn::bigint, c.position::bigint, c.tool, c.duration_ns, c.failed, c.error, c.error_pattern
FROM otel_traj.tool_calls c JOIN otel_traj.trajectories t ON t.key = c.trajectory_key;
