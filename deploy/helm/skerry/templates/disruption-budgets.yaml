{{- range include "skerry.workloads" . | fromYamlArray }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{- include "skerry.metadata" (dict "root" $ "name" .name "labels" .labels) | nindent 2 }}
spec:
  maxUnavailable: {{ .maxUnavailable }}
  # Every pod is unready while the database is away, and that must not block a node's drain.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- toYaml .labels | nindent 6 }}
{{- end }}
