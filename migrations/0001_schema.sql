-- A `document` is a type from crates/model, as JSON. Other columns repeat what queries filter on.
-- It is `json` and not `jsonb` because it is only ever read whole, and must come back exactly as it was written.
-- Applications and policies are keyed "namespace/name". The "C" collation makes a namespace one range of keys.

-- Common: reached only through crates/runtime.

CREATE TABLE installation (
    singleton boolean PRIMARY KEY DEFAULT true CHECK (singleton),
    -- On every member object, so that two installations never take each other's.
    id text NOT NULL
);
INSERT INTO installation (id) VALUES (left(replace(gen_random_uuid()::text, '-', ''), 12));

-- Data keys, each sealed with the operator's key, so that changing that key rewrites only these rows.
CREATE TABLE keys (
    purpose text NOT NULL,
    version smallint NOT NULL,
    sealed bytea NOT NULL,
    PRIMARY KEY (purpose, version)
);

CREATE TABLE replicas (
    id text PRIMARY KEY,
    service text NOT NULL,
    address text NOT NULL,
    token_hash bytea NOT NULL,
    expires timestamptz NOT NULL
);

-- A lease lasts as long as its holder's row in `replicas`.
CREATE TABLE leases (
    service text NOT NULL,
    shard smallint NOT NULL,
    holder text,
    epoch bigint NOT NULL DEFAULT 0,
    PRIMARY KEY (service, shard)
);
INSERT INTO leases (service, shard)
SELECT service, shard
FROM unnest(ARRAY['planner', 'status-aggregator', 'cluster-watcher', 'reconciler']) service, generate_series(0, 63) shard;

-- A writer bumps `head` last in its transaction, so revisions are in commit order. A sequence's would not be.
CREATE TABLE feeds (
    name text PRIMARY KEY,
    head bigint NOT NULL DEFAULT 0,
    -- Deletions up to here have been forgotten.
    floor bigint NOT NULL DEFAULT 0
);
INSERT INTO feeds (name) VALUES ('clusters'), ('applications'), ('placements'), ('settings'), ('statuses');

-- The last change to each key.
CREATE TABLE feed_entries (
    feed text NOT NULL,
    key text COLLATE "C" NOT NULL,
    revision bigint NOT NULL,
    deleted timestamptz,
    PRIMARY KEY (feed, key)
);
CREATE INDEX feed_entries_in_order ON feed_entries (feed, revision);

-- The cluster-watcher's.

CREATE TABLE clusters (
    name text COLLATE "C" PRIMARY KEY,
    -- The uid of its kube-system namespace. Under two names, one cluster would be told two different things.
    identity text NOT NULL UNIQUE,
    ready boolean NOT NULL,
    sealed_credential bytea NOT NULL,
    document json NOT NULL
);

-- The planner's.

-- Keyed "profiles/name" or "distances".
CREATE TABLE settings (
    key text COLLATE "C" PRIMARY KEY,
    document json NOT NULL
);

CREATE TABLE policies (
    id text COLLATE "C" PRIMARY KEY,
    -- Null for the default profile, which need not be stored.
    profile text COLLATE "C" REFERENCES settings,
    document json NOT NULL
);

CREATE TABLE applications (
    id text COLLATE "C" PRIMARY KEY,
    policy text COLLATE "C" REFERENCES policies,
    document json NOT NULL
);
CREATE INDEX applications_by_policy ON applications (policy);

CREATE TABLE revisions (
    application text COLLATE "C" NOT NULL REFERENCES applications ON DELETE CASCADE,
    number bigint NOT NULL,
    created timestamptz NOT NULL DEFAULT now(),
    document json NOT NULL,
    PRIMARY KEY (application, number)
);

-- Every manifest is sealed, not only Secrets: passwords turn up in ConfigMaps and environment variables too.
CREATE TABLE manifests (
    application text COLLATE "C" NOT NULL REFERENCES applications ON DELETE CASCADE,
    digest text COLLATE "C" NOT NULL,
    sealed bytea NOT NULL,
    PRIMARY KEY (application, digest)
);

CREATE TABLE placements (
    application text COLLATE "C" PRIMARY KEY REFERENCES applications ON DELETE CASCADE,
    clusters text[] NOT NULL,
    document json NOT NULL
);
CREATE INDEX placements_by_cluster ON placements USING gin (clusters);

-- A cluster's version rises with each change to its reservations, so two planners cannot claim the same room.
CREATE TABLE ledgers (
    cluster text COLLATE "C" PRIMARY KEY,
    version bigint NOT NULL
);

CREATE TABLE reservations (
    cluster text COLLATE "C" NOT NULL REFERENCES ledgers,
    application text COLLATE "C" NOT NULL REFERENCES applications ON DELETE CASCADE,
    -- The ledger's, when this was written.
    version bigint NOT NULL,
    document json NOT NULL,
    PRIMARY KEY (cluster, application)
);
CREATE INDEX reservations_by_application ON reservations (application);

-- History outlives its application, so it has no foreign key.
CREATE TABLE decisions (
    application text COLLATE "C" NOT NULL,
    number bigint NOT NULL,
    created timestamptz NOT NULL DEFAULT now(),
    explanation json NOT NULL,
    document json NOT NULL,
    PRIMARY KEY (application, number)
);

-- The status-aggregator's.

CREATE TABLE statuses (
    application text COLLATE "C" PRIMARY KEY,
    shard smallint NOT NULL,
    state text NOT NULL,
    clusters text[] NOT NULL,
    desired bigint NOT NULL,
    ready bigint NOT NULL,
    unknown bigint NOT NULL,
    unplaced bigint NOT NULL,
    document json NOT NULL
);

-- One timestamp vouches for all of a shard's statuses, so that an idle fleet rewrites none of them.
CREATE TABLE status_shards (
    shard smallint PRIMARY KEY,
    observed timestamptz NOT NULL DEFAULT 'epoch'
);
INSERT INTO status_shards (shard) SELECT generate_series(0, 63);
