{{- $route := .Values.route }}
{{- $metadata := include "skerry.metadata" (dict "root" . "annotations" $route.annotations) }}
{{- if and $route.enabled (eq $route.kind "HTTPRoute") }}
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {{- $metadata | nindent 2 }}
spec:
  parentRefs: {{- toYaml $route.parentRefs | nindent 4 }}
  hostnames: [{{ quote $route.hostname }}]
  rules:
    - backendRefs: [{name: {{ include "skerry.name" . }}, port: 7400}]
      # Watches stay open.
      timeouts: {request: 0s}
{{- else if $route.enabled }}
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata: {{- $metadata | nindent 2 }}
spec:
  {{- with $route.ingress.className }}
  ingressClassName: {{ quote . }}
  {{- end }}
  tls:
    - hosts: [{{ quote $route.hostname }}]
      {{- with $route.ingress.tlsSecretName }}
      secretName: {{ quote . }}
      {{- end }}
  rules:
    - host: {{ quote $route.hostname }}
      http:
        paths:
          - path: /
            pathType: Prefix
            backend:
              service: {name: {{ include "skerry.name" . }}, port: {name: public}}
{{- end }}
