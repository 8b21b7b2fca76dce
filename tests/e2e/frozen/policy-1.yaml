# Never edit this file. A new field goes in a new one.
apiVersion: skerry.dev/v1
kind: PlacementPolicy
metadata: {name: frozen}
spec:
  clusters:
    selector:
      matchLabels: {env: prod}
      matchExpressions: [{key: tier, operator: NotIn, values: [burst]}]
    names: [north, south, retiring, spare]
    exclude: [retiring]
    providers: [aws, gcp]
    near: {provider: aws, region: eu-north-1, strategy: MinimalDistance}
    minZones: 2
    networks: [10.8.0.0/16]
    tolerations: [{key: dedicated, operator: Equal, value: shop, effect: NoSchedule}]
    count: {min: 2, max: 3}
    spread: [{key: region, minGroups: 2, maxSkew: 4}]
  fallbacks: [{names: [spare]}]
  profile: frozen
  replicas:
    strategy: Weighted
    preferences:
      - {clusters: {names: [north], selector: {matchLabels: {env: prod}}}, weight: 2, min: 1, max: 8}
      - {weight: 1}
    rebalance: true
    together: false
  workloads: [{kind: StatefulSet, name: db, replicas: {strategy: Duplicate}, divide: true, movable: true}]
  moveDelay: 90s
  unschedulableAfter: 120s
