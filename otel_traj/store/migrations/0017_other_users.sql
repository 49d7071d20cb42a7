-- Copied from data: the users that nested runs name. Erasing any of them erases the run.
ALTER TABLE otel_traj.trajectories ADD other_user_ids text[];
CREATE INDEX trajectories_other_users ON otel_traj.trajectories USING gin (other_user_ids)
    WHERE other_user_ids IS NOT NULL;
