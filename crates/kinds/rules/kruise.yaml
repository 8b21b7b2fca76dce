# OpenKruise. A partition holds replicas at the former revision on purpose, so each rule allows for it.

- group: apps.kruise.io
  kind: CloneSet
  stateless: true
  readyReplicasPath: .status.availableReplicas
  sum: [.status.replicas, .status.updatedReplicas, .status.readyReplicas]
  health:
    ready: >-
      has(self.status.observedGeneration) &&
      self.status.?readyReplicas.orValue(self.status.updatedReadyReplicas) >= self.spec.?replicas.orValue(1) &&
      self.status.updatedReadyReplicas >= self.status.?expectedUpdatedReplicas.orValue(
        self.spec.?updateStrategy.?partition.orValue(0) == 0 ? self.spec.?replicas.orValue(1) : 0)

- group: apps.kruise.io
  kind: StatefulSet
  stateful: true
  readyReplicasPath: .status.availableReplicas
  sum: [.status.replicas, .status.updatedReplicas, .status.readyReplicas]
  health:
    ready: >-
      has(self.status.observedGeneration) &&
      self.status.?readyReplicas.orValue(self.status.?updatedReadyReplicas.orValue(0)) >=
        self.spec.?replicas.orValue(1) &&
      (self.spec.?updateStrategy.?type.orValue('') == 'OnDelete' ||
        self.status.?updatedReplicas.orValue(self.status.?updatedReadyReplicas.orValue(0)) >=
        self.spec.?replicas.orValue(1) - self.spec.?updateStrategy.?rollingUpdate.?partition.orValue(0))

- group: apps.kruise.io
  kind: DaemonSet
  stateless: true
  sum: [.status.desiredNumberScheduled, .status.updatedNumberScheduled, .status.numberAvailable]
  health:
    ready: >-
      has(self.status.observedGeneration) &&
      self.status.?numberAvailable.orValue(0) >= self.status.desiredNumberScheduled &&
      (self.?spec.?updateStrategy.?type.orValue('') == 'OnDelete' ||
        self.?spec.?updateStrategy.?rollingUpdate.?partition.orValue(0) != 0 ||
        self.status.?updatedNumberScheduled.orValue(0) >= self.status.desiredNumberScheduled)

- group: apps.kruise.io
  kind: BroadcastJob
  stateless: true
  health:
    ready: self.status.phase == 'completed' && self.status.?failed.orValue(0) == 0
    failed: self.status.phase == 'failed'

- group: apps.kruise.io
  kind: SidecarSet
  stateless: true
  health:
    ready: self.status.readyPods >= self.status.matchedPods

- group: rollouts.kruise.io
  kind: Rollout
  stateless: true
  health:
    ready: >-
      self.status.phase == 'Healthy' &&
      !self.status.?conditions.orValue([]).exists(c, c.type == 'Succeeded' && c.status == 'False')
    message: self.status.message
- {group: apps.kruise.io, kind: WorkloadSpread, stateless: true}
- {group: policy.kruise.io, kind: PodUnavailableBudget, stateless: true}

# Its subsets may be StatefulSets.
- {group: apps.kruise.io, kind: UnitedDeployment, stateful: true}
