-- The cluster-watcher's.

-- Apart from `clusters`, since it changes with every pod and nobody is woken for it.
CREATE TABLE rooms (
    cluster text COLLATE "C" PRIMARY KEY REFERENCES clusters ON DELETE CASCADE,
    document json NOT NULL
);

-- A cluster's "provider" or "region", as Cluster::label has it.
CREATE FUNCTION cluster_label(document json, key text) RETURNS text LANGUAGE sql IMMUTABLE
    AS $$ SELECT coalesce(nullif(document->'spec'->>key, ''), document->'labels'->>key, '') $$;

-- The planner's.

CREATE INDEX decisions_by_age ON decisions (created, application, number);

-- The status-aggregator's.

ALTER TABLE statuses ADD updated timestamptz NOT NULL DEFAULT now(), ADD awaits_approval boolean NOT NULL DEFAULT false;
UPDATE statuses SET updated = (document->>'updateTime')::timestamptz,
                    awaits_approval = document->'rollout'->>'phase' IS NOT DISTINCT FROM 'AwaitingApproval';
