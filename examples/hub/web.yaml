# For a hub: kubectl apply -f examples/hub
apiVersion: skerry.dev/v1
kind: PlacementPolicy
metadata: {name: shop}
spec:
  replicas:
    preferences:
      - {clusters: {names: [eu-1]}, weight: 2}
      - {clusters: {names: [us-1]}, weight: 1}
---
apiVersion: skerry.dev/v1
kind: FleetDeployment
metadata: {name: shop}
spec:
  replicas: 6
  policy: shop
  deployment:
    selector: {matchLabels: {app: shop}}
    template:
      metadata: {labels: {app: shop}}
      spec:
        containers:
          - {name: shop, image: "nginx:1.29"}
