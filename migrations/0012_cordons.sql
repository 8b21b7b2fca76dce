-- The cluster-watcher's.

-- Whether a cluster has the taint of a cordon or of a drain.
CREATE FUNCTION is_cordoned(document json) RETURNS boolean LANGUAGE sql IMMUTABLE
    AS $$ SELECT coalesce((document->'spec'->'taints')::jsonb
                          @> ANY (ARRAY['[{"key": "skerry.dev/cordoned"}]', '[{"key": "skerry.dev/drained"}]']::jsonb[]),
                          false) $$;
