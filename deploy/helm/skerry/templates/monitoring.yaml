{{- $monitoring := .Values.monitoring }}
{{- if $monitoring.podMonitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata: {{- include "skerry.metadata" (dict "root" . "labels" $monitoring.podMonitor.labels) | nindent 2 }}
spec:
  selector:
    matchLabels: {{- include "skerry.selector" . | nindent 6 }}
  podMetricsEndpoints:
    - {port: metrics, interval: {{ $monitoring.podMonitor.interval }}}
{{- end }}
{{- if $monitoring.prometheusRule.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata: {{- include "skerry.metadata" (dict "root" . "labels" $monitoring.prometheusRule.labels) | nindent 2 }}
spec: {{- .Files.Get "files/alerts.yaml" | nindent 2 }}
{{- end }}
{{- if $monitoring.dashboard.enabled }}
{{- $name := printf "%s-dashboard" (include "skerry.name" .) }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "skerry.metadata" (dict "root" . "name" $name "labels" $monitoring.dashboard.labels) | nindent 2 }}
data:
  skerry.json: |
    {{- .Files.Get "files/dashboard.json" | nindent 4 }}
{{- end }}
