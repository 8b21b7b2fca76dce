-- Planners read these in place of a cluster's reservations. They are valid only while
-- `summary_version` equals `version`, since a planner of an earlier release raises `version` alone.
ALTER TABLE ledgers
    ADD summary_version bigint,
    -- A random id of the transaction that wrote this version.
    ADD commit_id bigint,
    ADD applications integer,
    ADD replicas bigint;

-- How many replicas a stored reservation has, over all its workloads.
CREATE FUNCTION reserved_replicas(document json) RETURNS bigint LANGUAGE sql IMMUTABLE AS $$
    SELECT coalesce(sum((workload ->> 'replicas')::bigint), 0)::bigint
    FROM json_array_elements(CASE json_typeof(document) WHEN 'array' THEN document END) workload
    WHERE workload ->> 'replicas' ~ '^[0-9]{1,10}$'
$$;
