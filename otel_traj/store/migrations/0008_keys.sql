-- Rows are never deleted: the service asks for a key as long as there is one here, revoked or not.
CREATE TABLE otel_traj.api_keys (
    id text COLLATE "C" PRIMARY KEY,
    -- SHA-256 of the key.
    hash bytea NOT NULL UNIQUE,
    organization_id text NOT NULL,
    name text,
    scopes text[] NOT NULL,
    -- The key's last characters, by which its holder can find it in a list.
    ends_with text NOT NULL,
    created_at timestamptz NOT NULL DEFAULT now(),
    revoked_at timestamptz
);
