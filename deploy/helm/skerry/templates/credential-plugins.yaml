{{- with .Values.credentialPlugins }}
{{- $name := printf "%s-credential-plugins" (include "skerry.name" $) }}
apiVersion: v1
kind: ConfigMap
metadata: {{- include "skerry.metadata" (dict "root" $ "name" $name) | nindent 2 }}
data:
  plugins.yaml: |
    {{- toYaml . | nindent 4 }}
{{- end }}
