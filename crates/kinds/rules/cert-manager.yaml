# cert-manager and trust-manager. A certificate can be issued again, so none of these holds data.

- group: cert-manager.io
  kind: Certificate
  stateless: true
  health: &ready
    ready: >-
      self.status.conditions.exists(c, c.type == 'Ready' && c.status == 'True' &&
        (!has(c.observedGeneration) || c.observedGeneration >= self.metadata.?generation.orValue(0)))
- {group: cert-manager.io, kind: CertificateRequest, stateless: true, health: *ready}
- {group: cert-manager.io, kind: Issuer, stateless: true, health: *ready}
- {group: cert-manager.io, kind: ClusterIssuer, stateless: true, health: *ready}

- group: trust.cert-manager.io
  kind: Bundle
  stateless: true
  health:
    ready: >-
      self.status.conditions.exists(c, c.type == 'Synced' && c.status == 'True' &&
        (!has(c.observedGeneration) || c.observedGeneration >= self.metadata.?generation.orValue(0)))
