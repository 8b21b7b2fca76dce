{{- if not .Values.internalTls.secretName }}
{{- $name := include "skerry.internalTlsSecret" . }}
apiVersion: v1
kind: Secret
metadata: {{- include "skerry.metadata" (dict "root" . "name" $name) | nindent 2 }}
type: kubernetes.io/tls
data:
  {{- with (lookup "v1" "Secret" .Release.Namespace $name).data }}
  {{- toYaml . | nindent 2 }}
  {{- else }}
  {{- /* The CA's key is not kept, so it signs nothing else. To replace both, delete this Secret and upgrade. */}}
  {{- $ca := genCA "skerry-internal-ca" 3650 }}
  {{- $certificate := genSignedCert "skerry.internal" nil (list "skerry.internal") 3650 $ca }}
  ca.crt: {{ b64enc $ca.Cert }}
  tls.crt: {{ b64enc $certificate.Cert }}
  tls.key: {{ b64enc $certificate.Key }}
  {{- end }}
{{- end }}
