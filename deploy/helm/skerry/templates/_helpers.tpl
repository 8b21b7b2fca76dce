{{- define "skerry.name" -}}
{{ .Release.Name }}{{ if not (contains "skerry" .Release.Name) }}-skerry{{ end }}
{{- end }}

{{/* Selects every pod of the release. */}}
{{- define "skerry.selector" -}}
app.kubernetes.io/name: skerry
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{/* An object's metadata. Takes a dict of `root`, and optionally `name`, `labels` and `annotations`. */}}
{{- define "skerry.metadata" -}}
{{- $labels := include "skerry.selector" .root | fromYaml -}}
{{- $_ := set $labels "app.kubernetes.io/managed-by" .root.Release.Service -}}
{{- $_ := set $labels "helm.sh/chart" (printf "%s-%s" .root.Chart.Name .root.Chart.Version | replace "+" "_") -}}
name: {{ .name | default (include "skerry.name" .root) }}
namespace: {{ .root.Release.Namespace | quote }}
labels: {{- merge $labels (.labels | default dict) | toYaml | nindent 2 }}
{{- with .annotations }}
annotations: {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}

{{/*
The Deployments, as a YAML list. Each is its merged settings, and:
  name      of its objects
  service   that it runs
  readOnly  whether it takes no leases
  labels    that select its pods, and no others
*/}}
{{- define "skerry.workloads" -}}
{{- range $service := list "cluster-watcher" "planner" "reconciler" "status-aggregator" }}
  {{- $settings := mergeOverwrite (deepCopy $.Values.defaults) (get $.Values.services $service | default dict) }}
  {{- $roles := dict "worker" $settings }}
  {{- if dig $service "enabled" false $.Values.readOnly }}
    {{- $_ := set $roles "read-only" (mergeOverwrite (deepCopy $settings) (get $.Values.readOnly $service)) }}
  {{- end }}
  {{- range $role, $workload := $roles }}
    {{- $readOnly := eq $role "read-only" }}
    {{- $name := printf "%s-%s%s" (include "skerry.name" $) $service (ternary "-read-only" "" $readOnly) }}
    {{- $labels := include "skerry.selector" $ | fromYaml }}
    {{- $labels = merge $labels (dict "app.kubernetes.io/component" $service "skerry.dev/role" $role) }}
- {{ merge (dict "name" $name "service" $service "readOnly" $readOnly "labels" $labels) $workload | toJson }}
  {{- end }}
{{- end }}
{{- end }}

{{/* The connections to Postgres with every Deployment at its largest, and with the pod that an upgrade adds to each. */}}
{{- define "skerry.databaseConnections" -}}
{{- $total := 0 }}
{{- range include "skerry.workloads" . | fromYamlArray }}
  {{- $pods := ternary .autoscaling.maxReplicas .replicas .autoscaling.enabled | int | add1 }}
  {{- $total = mul $pods (int .databaseConnections) | add $total }}
{{- end }}
{{- $total }}
{{- end }}

{{- define "skerry.internalTlsSecret" -}}
{{ .Values.internalTls.secretName | default (printf "%s-internal-tls" (include "skerry.name" .)) }}
{{- end }}

{{- define "skerry.image" -}}
{{- with .Values.image -}}
{{ .repository }}{{ if .digest }}@{{ .digest }}{{ else }}:{{ .tag | default $.Chart.AppVersion }}{{ end }}
{{- end }}
{{- end }}
