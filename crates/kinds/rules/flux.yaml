# Flux.

- group: source.toolkit.fluxcd.io
  kind: GitRepository
  stateless: true
  health: &ready
    ready: >-
      self.status.conditions.exists(c, c.type == 'Ready' && c.status == 'True' &&
        (!has(c.observedGeneration) || c.observedGeneration >= self.metadata.?generation.orValue(0)))
- {group: source.toolkit.fluxcd.io, kind: OCIRepository, stateless: true, health: *ready}
- {group: source.toolkit.fluxcd.io, kind: Bucket, stateless: true, health: *ready}
- {group: source.toolkit.fluxcd.io, kind: HelmChart, stateless: true, health: *ready}

# A repository of type oci is not reconciled, and has no status.
- group: source.toolkit.fluxcd.io
  kind: HelmRepository
  stateless: true
  health:
    ready: >-
      self.?spec.?type.orValue('') == 'oci' ||
      self.status.conditions.exists(c, c.type == 'Ready' && c.status == 'True' &&
        (!has(c.observedGeneration) || c.observedGeneration >= self.metadata.?generation.orValue(0)))
- {group: image.toolkit.fluxcd.io, kind: ImageRepository, stateless: true, health: *ready}
- {group: image.toolkit.fluxcd.io, kind: ImagePolicy, stateless: true, health: *ready}
- {group: image.toolkit.fluxcd.io, kind: ImageUpdateAutomation, stateless: true, health: *ready}
- {group: notification.toolkit.fluxcd.io, kind: Receiver, stateless: true, health: *ready}

# These have a status only before v1beta3.
- group: notification.toolkit.fluxcd.io
  kind: Alert
  stateless: true
  health: &ready-if-reported
    ready: self.?status.?conditions.orValue([]).all(c, c.type != 'Ready' || c.status == 'True')
- {group: notification.toolkit.fluxcd.io, kind: Provider, stateless: true, health: *ready-if-reported}

# What these install may hold data or not, so they are neither stateless nor stateful.
- {group: kustomize.toolkit.fluxcd.io, kind: Kustomization, health: *ready}
- {group: helm.toolkit.fluxcd.io, kind: HelmRelease, health: *ready}
