-- Copied from data: the id of the run that this one began by replaying. That run need not be stored.
ALTER TABLE otel_traj.trajectories ADD fork_of text COLLATE "C";
CREATE INDEX trajectories_fork_of ON otel_traj.trajectories (organization_id, fork_of) WHERE fork_of IS NOT NULL;

CREATE OR REPLACE VIEW otel_traj.v_runs AS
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
    ), '{}') AS metrics, t.fork_of
FROM otel_traj.trajectories t
LEFT JOIN otel_traj.ledger l ON (l.organization_id, l.id) = (t.organization_id, t.id);
