apiVersion: v2
name: skerry
description: Places applications on a fleet of Kubernetes clusters.
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.27.0-0"
annotations:
  licenses: Apache-2.0
