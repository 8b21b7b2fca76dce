{{- /* Rules that span several values. values.schema.json checks each one alone. */}}
{{- if not .Values.secretName }}
  {{- fail "set secretName to a Secret with the keys database-url, token and key" }}
{{- end }}
{{- if not (or .Values.tls.secretName .Values.tls.plaintext) }}
  {{- fail "set tls.secretName to a kubernetes.io/tls Secret, or set tls.plaintext=true" }}
{{- end }}
{{- if and .Values.tls.secretName .Values.tls.plaintext }}
  {{- fail "set only one of tls.secretName and tls.plaintext" }}
{{- end }}
{{- if ne (empty .Values.oidc.issuer) (empty .Values.oidc.audience) }}
  {{- fail "set both oidc.issuer and oidc.audience, or neither" }}
{{- end }}
{{- if and .Values.route.enabled (not .Values.route.hostname) }}
  {{- fail "set route.hostname" }}
{{- end }}
{{- if and .Values.route.enabled (eq .Values.route.kind "HTTPRoute") (not .Values.route.parentRefs) }}
  {{- fail "set route.parentRefs to the Gateway that the HTTPRoute attaches to" }}
{{- end }}
{{- range include "skerry.workloads" . | fromYamlArray }}
  {{- if and .autoscaling.enabled (gt (int .replicas) (int .autoscaling.maxReplicas)) }}
    {{- fail (printf "%s: replicas is above autoscaling.maxReplicas" .name) }}
  {{- end }}
{{- end }}
{{- if and .Values.hub.enabled (not .Values.hub.tokenSecretName) (not .Values.bootstrapToken) }}
  {{- fail "set hub.tokenSecretName, since there is no bootstrap token" }}
{{- end }}
