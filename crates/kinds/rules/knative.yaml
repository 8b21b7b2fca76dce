# Knative.

- group: serving.knative.dev
  kind: Service
  stateless: true
  health: &ready
    ready: >-
      self.status.conditions.exists(c, c.type == 'Ready' && c.status == 'True' &&
        (!has(c.observedGeneration) || c.observedGeneration >= self.metadata.?generation.orValue(0)))
- {group: serving.knative.dev, kind: Configuration, stateless: true, health: *ready}
- {group: serving.knative.dev, kind: Route, stateless: true, health: *ready}
- {group: serving.knative.dev, kind: DomainMapping, stateless: true, health: *ready}
- {group: eventing.knative.dev, kind: Trigger, stateless: true, health: *ready}
- {group: messaging.knative.dev, kind: Subscription, stateless: true, health: *ready}
- {group: sources.knative.dev, kind: ApiServerSource, stateless: true, health: *ready}
- {group: sources.knative.dev, kind: ContainerSource, stateless: true, health: *ready}
- {group: sources.knative.dev, kind: PingSource, stateless: true, health: *ready}
- {group: sources.knative.dev, kind: SinkBinding, stateless: true, health: *ready}
- {group: operator.knative.dev, kind: KnativeServing, stateless: true, health: *ready}
- {group: operator.knative.dev, kind: KnativeEventing, stateless: true, health: *ready}

# These hold events that have not been delivered yet.
- {group: eventing.knative.dev, kind: Broker, stateful: true, health: *ready}
- {group: messaging.knative.dev, kind: Channel, stateful: true, health: *ready}
- {group: flows.knative.dev, kind: Parallel, stateful: true, health: *ready}
- {group: flows.knative.dev, kind: Sequence, stateful: true, health: *ready}
