# Gateway API.

- group: gateway.networking.k8s.io
  kind: GatewayClass
  stateless: true
  health:
    ready: >-
      self.status.conditions.exists(c, c.type == 'Accepted' && c.status == 'True' &&
        (!has(c.observedGeneration) || c.observedGeneration >= self.metadata.?generation.orValue(0)))

# A Gateway stays programmed when only some of its listeners are valid, so each listener is checked too.
- group: gateway.networking.k8s.io
  kind: Gateway
  stateless: true
  health: &gateway
    ready: >-
      self.status.conditions.exists(c, c.type == 'Programmed' && c.status == 'True' &&
        (!has(c.observedGeneration) || c.observedGeneration >= self.metadata.?generation.orValue(0))) &&
      self.status.conditions.all(c, c.status == 'True' || !(c.type in ['Accepted', 'Programmed', 'ResolvedRefs'])) &&
      self.status.?listeners.orValue([]).all(l, l.conditions.all(c,
        c.type == 'Conflicted' ? c.status != 'True' :
        c.status == 'True' || !(c.type in ['Accepted', 'Programmed', 'ResolvedRefs'])))
- {group: gateway.networking.k8s.io, kind: ListenerSet, stateless: true, health: *gateway}

# A controller may leave the entry of a parent that the route no longer names, so an entry of an earlier generation is
# passed over. While there is one, each parent in the spec needs a current entry.
- group: gateway.networking.k8s.io
  kind: HTTPRoute
  stateless: true
  health: &route
    ready: >-
      self.status.parents.exists(p, p.conditions.exists(c, c.type == 'Accepted' &&
        c.?observedGeneration.orValue(0) >= self.metadata.?generation.orValue(0))) &&
      self.status.parents.all(p, p.conditions.all(c,
        c.?observedGeneration.orValue(0) < self.metadata.?generation.orValue(0) ||
        (c.type == 'PartiallyInvalid' ? c.status != 'True' :
        c.status == 'True' || !(c.type in ['Accepted', 'Programmed', 'ResolvedRefs'])))) &&
      size(self.status.parents.filter(p, p.conditions.exists(c, c.type == 'Accepted' &&
        c.?observedGeneration.orValue(0) >= self.metadata.?generation.orValue(0)))) in
        [size(self.status.parents), size(self.?spec.?parentRefs.orValue([0]))]
- {group: gateway.networking.k8s.io, kind: GRPCRoute, stateless: true, health: *route}
- {group: gateway.networking.k8s.io, kind: TCPRoute, stateless: true, health: *route}
- {group: gateway.networking.k8s.io, kind: TLSRoute, stateless: true, health: *route}
- {group: gateway.networking.k8s.io, kind: UDPRoute, stateless: true, health: *route}

- group: gateway.networking.k8s.io
  kind: BackendTLSPolicy
  stateless: true
  health:
    ready: >-
      size(self.status.ancestors) > 0 &&
      self.status.ancestors.all(a,
        a.conditions.exists(c, c.type == 'Accepted' &&
          c.?observedGeneration.orValue(0) >= self.metadata.?generation.orValue(0)) &&
        a.conditions.all(c, c.status == 'True' || !(c.type in ['Accepted', 'ResolvedRefs'])))
- {group: gateway.networking.k8s.io, kind: ReferenceGrant, stateless: true, health: {ready: "true"}}
