apiVersion: v1
kind: Service
metadata: {{- include "skerry.metadata" (dict "root" . "annotations" .Values.service.annotations) | nindent 2 }}
spec:
  type: {{ .Values.service.type }}
  # Any replica of any service answers any call.
  selector: {{- include "skerry.selector" . | nindent 4 }}
  ports:
    - name: public
      port: 7400
      targetPort: public
      appProtocol: {{ ternary "kubernetes.io/h2c" "https" .Values.tls.plaintext }}
