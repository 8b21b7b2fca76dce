-- Common.

-- A replica is 'working', 'reading' or 'leaving'. Only one that is working takes leases.
ALTER TABLE replicas
    ADD duty text NOT NULL DEFAULT 'working',
    ADD version text NOT NULL DEFAULT '',
    -- Fingerprints of the operator's keys that it was given.
    ADD keys text[] NOT NULL DEFAULT '{}';

CREATE TABLE tokens (
    name text COLLATE "C" PRIMARY KEY,
    -- SHA-256. A secret is 256 random bits, so a slow hash would add nothing.
    hash bytea NOT NULL UNIQUE,
    document json NOT NULL
);

-- Keyed "user:name" or "group:name".
CREATE TABLE bindings (
    subject text COLLATE "C" PRIMARY KEY,
    document json NOT NULL
);

CREATE TABLE audit (
    number bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    created timestamptz NOT NULL DEFAULT now(),
    actor text NOT NULL,
    resource text NOT NULL,
    -- Empty until the call has ended.
    outcome text NOT NULL,
    document json NOT NULL
);
CREATE INDEX audit_by_age ON audit USING brin (created);

-- The first byte of sealed data is the version of its key, which is how a rotation finds what is left.
CREATE INDEX clusters_by_key ON clusters (get_byte(sealed_credential, 0));
CREATE INDEX manifests_by_key ON manifests (get_byte(sealed, 0));

-- The planner's.

-- Objects that an assignment has deleted. One that turns up again with no later serial is the work of a stale replica.
CREATE TABLE removals (
    cluster text COLLATE "C" NOT NULL,
    object text COLLATE "C" NOT NULL,
    application text COLLATE "C" NOT NULL,
    serial bigint NOT NULL,
    created timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (cluster, object, application)
);

-- After a start, these find the changes that must go ahead of the resync.
ALTER TABLE applications ADD generation bigint;
ALTER TABLE placements ADD generation bigint;

-- Whether a key of the form "namespace/name" is in one of these namespaces, of which "*" is all.
CREATE FUNCTION in_scope(key text, namespaces text[]) RETURNS boolean LANGUAGE sql IMMUTABLE
    AS $$ SELECT namespaces = '{*}' OR split_part(key, '/', 1) = ANY(namespaces) $$;
