# The Prometheus operator.

# Available has a third status, Degraded, for when only some pods are ready.
- group: monitoring.coreos.com
  kind: Prometheus
  stateful: true
  health: &server
    ready: >-
      self.status.conditions.exists(c, c.type == 'Available' && c.status == 'True' &&
        (!has(c.observedGeneration) || c.observedGeneration >= self.metadata.?generation.orValue(0))) &&
      self.status.conditions.all(c, c.type != 'Reconciled' || c.status == 'True')
- {group: monitoring.coreos.com, kind: PrometheusAgent, stateful: true, health: *server}
- {group: monitoring.coreos.com, kind: Alertmanager, stateful: true, health: *server}
- {group: monitoring.coreos.com, kind: ThanosRuler, stateful: true, health: *server}

# These have no status, unless a feature gate of the operator has it report which servers accept them.
- group: monitoring.coreos.com
  kind: ServiceMonitor
  stateless: true
  health: &configuration
    ready: self.?status.?bindings.orValue([]).all(b, b.?conditions.orValue([]).all(c, c.status != 'False'))
- {group: monitoring.coreos.com, kind: PodMonitor, stateless: true, health: *configuration}
- {group: monitoring.coreos.com, kind: Probe, stateless: true, health: *configuration}
- {group: monitoring.coreos.com, kind: ScrapeConfig, stateless: true, health: *configuration}
- {group: monitoring.coreos.com, kind: PrometheusRule, stateless: true, health: *configuration}
- {group: monitoring.coreos.com, kind: AlertmanagerConfig, stateless: true, health: *configuration}
