-- A run that shares no id with a session's run is compared with those that began at about the same time.
DROP INDEX otel_traj.trajectories_sessions;
CREATE INDEX trajectories_sessions ON otel_traj.trajectories (organization_id, created_at) WHERE is_session;
