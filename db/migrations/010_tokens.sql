-- Who may call the API, and the secrets that the nodes share.

-- +goose Up

-- A revoked token's row stays: its signing secret signs the tasks that it left pending.
CREATE TABLE duetime.token (
    id             bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    name           text NOT NULL,
    hash           bytea NOT NULL UNIQUE,
    scope          text NOT NULL CHECK (scope IN ('read', 'write', 'admin')),
    key_prefix     text NOT NULL,
    signing_secret text CHECK ((signing_secret IS NULL) = (key_prefix = '')),
    created_at     timestamptz NOT NULL DEFAULT duetime.clock(),
    created_by     text NOT NULL,
    revoked_at     timestamptz
);

CREATE UNIQUE INDEX token_name_idx ON duetime.token (name) WHERE revoked_at IS NULL;

-- Values that the first node to need them generates.
CREATE TABLE duetime.secret (
    name  text PRIMARY KEY,
    value text NOT NULL
);
