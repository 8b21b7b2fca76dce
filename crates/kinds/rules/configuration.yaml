# Policies, and the configuration of autoscalers, monitoring and storage. A kind with no status is ready once applied;
# the conventions read the others.

# Kyverno.
- {group: kyverno.io, kind: CleanupPolicy, stateless: true}
- {group: kyverno.io, kind: ClusterCleanupPolicy, stateless: true}
- {group: kyverno.io, kind: ClusterPolicy, stateless: true}
- {group: kyverno.io, kind: Policy, stateless: true}
- {group: kyverno.io, kind: PolicyException, stateless: true, health: {ready: "true"}}

# Gatekeeper. Each template defines a kind of its own in the group of constraints.
- {group: templates.gatekeeper.sh, kind: ConstraintTemplate, stateless: true}
- {group: constraints.gatekeeper.sh, kind: "*", stateless: true}
- {group: mutations.gatekeeper.sh, kind: Assign, stateless: true}
- {group: mutations.gatekeeper.sh, kind: AssignImage, stateless: true}
- {group: mutations.gatekeeper.sh, kind: AssignMetadata, stateless: true}
- {group: mutations.gatekeeper.sh, kind: ModifySet, stateless: true}
- {group: config.gatekeeper.sh, kind: Config, stateless: true}

# Autoscalers.
- {group: autoscaling.k8s.io, kind: VerticalPodAutoscaler, stateless: true}
- {group: karpenter.sh, kind: NodePool, stateless: true}
- {group: karpenter.k8s.aws, kind: EC2NodeClass, stateless: true}

# Monitoring.
- {group: grafana.integreatly.org, kind: GrafanaAlertRuleGroup, stateless: true}
- {group: grafana.integreatly.org, kind: GrafanaContactPoint, stateless: true}
- {group: grafana.integreatly.org, kind: GrafanaDashboard, stateless: true}
- {group: grafana.integreatly.org, kind: GrafanaDatasource, stateless: true}
- {group: grafana.integreatly.org, kind: GrafanaFolder, stateless: true}
- {group: grafana.integreatly.org, kind: GrafanaNotificationPolicy, stateless: true}
- {group: monitoring.googleapis.com, kind: ClusterPodMonitoring, stateless: true}
- {group: monitoring.googleapis.com, kind: ClusterRules, stateless: true}
- {group: monitoring.googleapis.com, kind: PodMonitoring, stateless: true}
- {group: monitoring.googleapis.com, kind: Rules, stateless: true}
- {group: operator.victoriametrics.com, kind: VMNodeScrape, stateless: true}
- {group: operator.victoriametrics.com, kind: VMPodScrape, stateless: true}
- {group: operator.victoriametrics.com, kind: VMProbe, stateless: true}
- {group: operator.victoriametrics.com, kind: VMRule, stateless: true}
- {group: operator.victoriametrics.com, kind: VMServiceScrape, stateless: true}
- {group: opentelemetry.io, kind: Instrumentation, stateless: true, health: {ready: "true"}}

# Storage.
- {group: snapshot.storage.k8s.io, kind: VolumeSnapshotClass, stateless: true, health: {ready: "true"}}
