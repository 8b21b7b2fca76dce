apiVersion: skerry.dev/v1
kind: PlacementPolicy
metadata: {name: frozen}
spec:
  ignoreDrift:
    - target: {kind: Deployment, name: web, namespace: frozen}
      fields: ["spec.template.spec.containers[name=main].resources", metadata.annotations.example.com/tuned]
