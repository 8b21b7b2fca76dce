{{- range include "skerry.workloads" . | fromYamlArray }}
{{- if .autoscaling.enabled }}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {{- include "skerry.metadata" (dict "root" $ "name" .name "labels" .labels) | nindent 2 }}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: {{ .name }}}
  minReplicas: {{ .replicas }}
  maxReplicas: {{ .autoscaling.maxReplicas }}
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: {type: Utilization, averageUtilization: {{ .autoscaling.cpuUtilization }}}
    {{- if and .autoscaling.backlog.enabled (not .readOnly) }}
    - type: Pods
      pods:
        metric: {name: skerry_backlog}
        target: {type: AverageValue, averageValue: "{{ int .autoscaling.backlog.target }}"}
    {{- end }}
  # A replica that gains shards is busy for a while as it catches up, which must not set off more scaling.
  behavior:
    scaleUp:
      stabilizationWindowSeconds: 60
    scaleDown:
      stabilizationWindowSeconds: 600
      policies: [{type: Pods, value: 1, periodSeconds: 120}]
{{- end }}
{{- end }}
