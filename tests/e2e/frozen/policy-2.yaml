apiVersion: skerry.dev/v1
kind: PlacementPolicy
metadata: {name: frozen}
spec:
  overrides:
    - clusters: {names: [north]}
      target: {kind: Deployment, name: web, namespace: frozen}
      patch: {spec: {minReadySeconds: null, revisionHistoryLimit: 3, template: {metadata: {labels: {at: "${cluster.name}"}}}}}
      jsonPatch: [{op: add, path: /spec/progressDeadlineSeconds, value: 60}]
      registry: {from: docker.io, to: mirror.example}
  drift: Report
  disruptions: {scope: Fleet, rotate: false}
