-- Every queue has the columns that store/queue.py leases by. Rows that wait keep their place.
ALTER TABLE otel_traj.processing_queue ADD holder uuid;
ALTER TABLE otel_traj.reembedding_queue ADD holder uuid, ADD attempts integer NOT NULL DEFAULT 0;
