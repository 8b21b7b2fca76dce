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
  failover: {enabled: true, after: 120s, failbackAfter: 600s, unhealthyAfter: 300s}
  rollout:
    stages:
      - {clusters: {names: [north]}, maxConcurrent: 2, soak: 600s}
      - {maxConcurrent: 25%, approval: true}
    timeout: 900s
    rollbackOnFailure: true
  drift: Report
  disruptions: {scope: Fleet, rotate: false}
