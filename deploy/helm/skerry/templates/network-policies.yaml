{{- if .Values.networkPolicy.enabled }}
{{- range include "skerry.workloads" . | fromYamlArray }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "skerry.metadata" (dict "root" $ "name" .name "labels" .labels) | nindent 2 }}
spec:
  podSelector:
    matchLabels: {{- toYaml .labels | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: 7401}]
      from:
        - podSelector:
            matchLabels: {{- include "skerry.selector" $ | nindent 14 }}
    {{- if $.Values.hub.enabled }}
    - ports: [{port: 7400}]
      from:
        - podSelector:
            matchLabels: {app.kubernetes.io/name: skerry-hub, app.kubernetes.io/instance: {{ quote $.Release.Name }}}
    {{- end }}
    {{- /* An empty `from` would admit everybody, so a port with no peers gets no rule. */}}
    {{- with $.Values.networkPolicy.clients }}
    - ports: [{port: 7400}]
      from: {{- toYaml . | nindent 8 }}
    {{- end }}
    {{- with $.Values.networkPolicy.scrapers }}
    - ports: [{port: 7402}]
      from: {{- toYaml . | nindent 8 }}
    {{- end }}
{{- end }}
{{- end }}
