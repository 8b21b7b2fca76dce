# Two replicas in eu-1 for each one in us-1, and none anywhere else.
apiVersion: skerry.dev/v1
kind: PlacementPolicy
metadata:
  name: web
spec:
  replicas:
    preferences:
      - {clusters: {names: [eu-1]}, weight: 2}
      - {clusters: {names: [us-1]}, weight: 1}
