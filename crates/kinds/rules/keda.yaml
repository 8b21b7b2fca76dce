# KEDA.

# Active=False only means that there is no load. Fallback=True means that a trigger keeps failing.
- group: keda.sh
  kind: ScaledObject
  stateless: true
  health: &scaler
    ready: >-
      self.status.conditions.exists(c, c.type == 'Ready' && c.status == 'True') &&
      !self.status.conditions.exists(c, c.type == 'Fallback' && c.status == 'True')
- {group: keda.sh, kind: ScaledJob, stateless: true, health: *scaler}
- {group: http.keda.sh, kind: HTTPScaledObject, stateless: true}

# Their status only lists what uses them.
- {group: keda.sh, kind: TriggerAuthentication, stateless: true, health: {ready: "true"}}
- {group: keda.sh, kind: ClusterTriggerAuthentication, stateless: true, health: {ready: "true"}}
