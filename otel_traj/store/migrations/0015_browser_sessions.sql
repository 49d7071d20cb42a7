-- Signing out deletes a row. Signing in deletes those that have expired.
CREATE TABLE otel_traj.browser_sessions (
    -- SHA-256 of the cookie's token.
    hash bytea PRIMARY KEY,
    key_id text COLLATE "C" NOT NULL REFERENCES otel_traj.api_keys ON DELETE CASCADE,
    expires_at timestamptz NOT NULL
);
