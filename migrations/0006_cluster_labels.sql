-- The planner's.

-- The keys of the cluster labels that a revision's overrides and manifests read, so that a change of label finds the
-- applications that it can affect without loading the others. Null until a planner has worked them out.
ALTER TABLE revisions ADD cluster_labels text[];
CREATE INDEX revisions_by_cluster_label ON revisions USING gin (cluster_labels) WHERE cluster_labels <> '{}';
CREATE INDEX revisions_without_cluster_labels ON revisions (application) WHERE cluster_labels IS NULL;
