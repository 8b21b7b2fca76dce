-- The names of all the clusters in the fleet, as some decisions found it.
CREATE TABLE cluster_lists (
    digest bytea PRIMARY KEY,
    names text[] NOT NULL
);

-- If this is set, one verdict in the explanation names no cluster. It is the verdict of every
-- cluster in the list that no other verdict names.
ALTER TABLE decisions ADD cluster_list bytea REFERENCES cluster_lists;
CREATE INDEX decisions_by_cluster_list ON decisions (cluster_list) WHERE cluster_list IS NOT NULL;
