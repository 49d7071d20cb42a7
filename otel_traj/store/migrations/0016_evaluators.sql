-- Each evaluator's latest score of a run, as {name: [time_ns, value]}. A score is the reward only while it is the only one.
ALTER TABLE otel_traj.ledger ADD evaluations json;
