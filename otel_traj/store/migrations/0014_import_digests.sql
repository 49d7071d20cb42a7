-- The digests of an imported run, as it came and as it was stored. They outlive a patch and a deletion, and tell the
-- same run imported again from another that reuses its id.
ALTER TABLE otel_traj.ledger ADD COLUMN import_digests text[];
