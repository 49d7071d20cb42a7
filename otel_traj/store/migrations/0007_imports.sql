-- An imported summary sets judged_at although no judge may have been involved. New data must clear it too.
DROP TRIGGER forget_judgement ON otel_traj.trajectories;
CREATE TRIGGER forget_judgement BEFORE UPDATE OF revision ON otel_traj.trajectories FOR EACH ROW
    WHEN (NEW.revision <> OLD.revision AND num_nonnulls(OLD.judge_state, OLD.judge_score, OLD.rank_score, OLD.judged_at) > 0)
    EXECUTE FUNCTION otel_traj.forget_judgement();
