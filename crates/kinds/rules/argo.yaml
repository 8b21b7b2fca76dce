# Argo Rollouts, and the templates of Argo Workflows.

# A Rollout is Degraded once it is aborted, invalid or past its progress deadline. One that is paused at a step is not
# ready, since that step is not the whole revision. Controllers before 1.0 write no phase.
- group: argoproj.io
  kind: Rollout
  stateless: true
  readyReplicasPath: .status.availableReplicas
  sum: [.status.replicas, .status.updatedReplicas, .status.readyReplicas]
  health:
    ready: >-
      has(self.status.phase) ? self.status.phase == 'Healthy' :
      self.status.conditions.exists(c, c.type == 'Available') &&
      self.status.conditions.all(c, (c.status == 'True') == (c.type in ['Available', 'Progressing', 'Completed'])) &&
      self.status.updatedReplicas == self.spec.?replicas.orValue(1) &&
      self.status.updatedReplicas == self.status.replicas
    failed: self.status.phase == 'Degraded'
    message: self.status.message

- group: argoproj.io
  kind: AnalysisRun
  stateless: true
  health: &analysis
    ready: self.status.phase == 'Successful'
    failed: self.status.phase in ['Failed', 'Error']
    message: self.status.message
- {group: argoproj.io, kind: Experiment, stateless: true, health: *analysis}
- {group: argoproj.io, kind: AnalysisTemplate, stateless: true, health: {ready: "true"}}
- {group: argoproj.io, kind: ClusterAnalysisTemplate, stateless: true, health: {ready: "true"}}
- {group: argoproj.io, kind: WorkflowTemplate, stateless: true, health: {ready: "true"}}
- {group: argoproj.io, kind: ClusterWorkflowTemplate, stateless: true, health: {ready: "true"}}
