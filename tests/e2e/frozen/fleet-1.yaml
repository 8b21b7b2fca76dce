# Never edit this file. Its clusters are simulated.
apiVersion: skerry.dev/v1
kind: Cluster
metadata: {name: north, labels: {env: prod}}
spec:
  provider: aws
  region: eu-north-1
  zones: [a, b]
  taints: [{key: dedicated, value: shop, effect: NoSchedule}]
  networks: [10.9.0.0/16]
  maxApplications: 5
snapshot: {applications: 2}
---
apiVersion: skerry.dev/v1
kind: Cluster
metadata: {name: south, labels: {env: prod}}
spec: {provider: aws, region: eu-south-1, zones: [a, b], elastic: true}
snapshot:
  objects:
    - {apiVersion: v1, kind: Node, metadata: {name: one}, status: {allocatable: {cpu: 8, memory: 8Gi}}}
---
apiVersion: skerry.dev/v1
kind: Cluster
metadata: {name: retiring, labels: {env: prod, retiring: soon, ssd: all}}
---
apiVersion: skerry.dev/v1
kind: Cluster
metadata: {name: spare, labels: {tier: burst, ssd: all}}
---
apiVersion: skerry.dev/v1
kind: RegionDistances
spec:
  eu-north-1: {eu-south-1: 30}
