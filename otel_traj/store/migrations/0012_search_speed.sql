-- Without these, a search with a narrow filter reads the whole table to find its few runs.
CREATE INDEX trajectories_labels ON otel_traj.trajectories USING gin (tags, tools, models)
    WITH (gin_pending_list_limit = 128);
CREATE INDEX trajectories_score ON otel_traj.trajectories (outcome_score) WHERE outcome_score IS NOT NULL;
CREATE INDEX trajectories_unusual_status ON otel_traj.trajectories (status) WHERE status <> 'completed';
CREATE INDEX trajectories_unusual_outcome ON otel_traj.trajectories (outcome) WHERE outcome <> 'success';

-- Search learns from the statistics which words are too common to follow. This keeps 3,000 of them.
ALTER TABLE otel_traj.search_words ALTER words SET STATISTICS 300;
