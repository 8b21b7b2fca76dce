# External Secrets, and other kinds that make a Secret from a source that lies elsewhere.

- group: external-secrets.io
  kind: ExternalSecret
  stateless: true
  health: &ready
    ready: >-
      self.status.conditions.exists(c, c.type == 'Ready' && c.status == 'True' &&
        (!has(c.observedGeneration) || c.observedGeneration >= self.metadata.?generation.orValue(0)))
- {group: external-secrets.io, kind: SecretStore, stateless: true, health: *ready}
- {group: external-secrets.io, kind: ClusterSecretStore, stateless: true, health: *ready}
- {group: external-secrets.io, kind: PushSecret, stateless: true, health: *ready}

# Some versions append a condition for each change of state.
- group: external-secrets.io
  kind: ClusterExternalSecret
  stateless: true
  health:
    ready: >-
      size(self.status.?failedNamespaces.orValue([])) == 0 &&
      size(self.status.conditions) > 0 &&
      self.status.conditions[size(self.status.conditions) - 1].type == 'Ready' &&
      self.status.conditions[size(self.status.conditions) - 1].status == 'True'
- {group: generators.external-secrets.io, kind: ACRAccessToken, stateless: true, health: {ready: "true"}}
- {group: generators.external-secrets.io, kind: ECRAuthorizationToken, stateless: true, health: {ready: "true"}}
- {group: generators.external-secrets.io, kind: GCRAccessToken, stateless: true, health: {ready: "true"}}
- {group: generators.external-secrets.io, kind: GithubAccessToken, stateless: true, health: {ready: "true"}}
- {group: bitnami.com, kind: SealedSecret, stateless: true}
- {group: secrets-store.csi.x-k8s.io, kind: SecretProviderClass, stateless: true, health: {ready: "true"}}
- {group: secrets.hashicorp.com, kind: VaultAuth, stateless: true}
- {group: secrets.hashicorp.com, kind: VaultConnection, stateless: true}
- {group: secrets.hashicorp.com, kind: VaultDynamicSecret, stateless: true}
- {group: secrets.hashicorp.com, kind: VaultPKISecret, stateless: true}
- {group: secrets.hashicorp.com, kind: VaultStaticSecret, stateless: true}
