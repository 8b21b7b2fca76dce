{{- $hub := .Values.hub }}
{{- if $hub.enabled }}
{{- $name := printf "%s-hub" (include "skerry.name" .) }}
{{- /* Not the release's selector: the hub is a client, and must be behind no Service and let in to no internal port. */}}
{{- $labels := dict "app.kubernetes.io/name" "skerry-hub" "app.kubernetes.io/instance" .Release.Name }}
{{- $metadata := dict "name" $name "namespace" .Release.Namespace "labels" $labels | toJson }}
{{- $config := dict "addresses" (list (printf "%s.%s.svc:7400" (include "skerry.name" .) .Release.Namespace)) "tokenFile" "../token/token" }}
{{- if .Values.tls.plaintext }}
  {{- $_ := set $config "plaintext" true }}
{{- else }}
  {{- $tls := dict }}
  {{- with $hub.tls.serverName }}{{ $_ := set $tls "serverName" . }}{{ end }}
  {{- if $hub.tls.caSecretName }}{{ $_ := set $tls "caFile" "../ca/ca.crt" }}{{ end }}
  {{- $_ := set $config "tls" $tls }}
{{- end }}
{{- if $hub.installCRDs }}
{{- range $path, $_ := .Files.Glob "files/crds/*.yaml" }}
---
{{ $.Files.Get $path }}
{{- end }}
{{- end }}
---
apiVersion: v1
kind: ServiceAccount
metadata: {{ $metadata }}
---
apiVersion: v1
kind: ConfigMap
metadata: {{ $metadata }}
data:
  config.yaml: {{ toJson $config | quote }}
---
apiVersion: apps/v1
kind: Deployment
metadata: {{ $metadata }}
spec:
  replicas: {{ $hub.replicas }}
  strategy:
    type: RollingUpdate
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels: {{ toJson $labels }}
  template:
    metadata:
      labels: {{ toJson $labels }}
      annotations: {checksum/config: {{ toJson $config | sha256sum | quote }}}
    spec:
      serviceAccountName: {{ $name }}
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      {{- with .Values.imagePullSecrets }}
      imagePullSecrets: {{ toJson . }}
      {{- end }}
      {{- range $field := list "nodeSelector" "tolerations" "priorityClassName" }}
      {{- with get $.Values.defaults $field }}
      {{ $field }}: {{ toJson . }}
      {{- end }}
      {{- end }}
      {{- with .Values.defaults.topologyKeys }}
      topologySpreadConstraints:
        {{- range . }}
        - topologyKey: {{ . }}
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{ toJson $labels }}
        {{- end }}
      {{- end }}
      containers:
        - name: skerry
          image: {{ include "skerry.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - serve
            - hub
            - --config=/etc/skerry/config/config.yaml
            - --metrics-listen={{ ternary "[::]" "0.0.0.0" .Values.ipv6 }}:7402
            - --log-format=json
            - --leader-elect
            - {{ print "--name=" $hub.name | quote }}
            - {{ print "--secret-namespace=" .Release.Namespace | quote }}
            {{- range $hub.adminNamespaces }}
            - {{ print "--admin-namespace=" . | quote }}
            {{- end }}
            {{- with $hub.inventory.namespace }}
            - {{ print "--inventory-namespace=" . | quote }}
            {{- end }}
            {{- range $hub.inventory.accessProviders }}
            - {{ print "--access-provider=" . | quote }}
            {{- end }}
            {{- if $hub.inventory.publishDecisions }}
            - --publish-decisions
            {{- end }}
            {{- with $hub.dnsProvider }}
            - {{ print "--dns-provider=" . | quote }}
            {{- end }}
          ports:
            - {name: metrics, containerPort: 7402}
          livenessProbe:
            httpGet: {path: /livez, port: metrics}
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
          resources: {{ toJson $hub.resources }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/skerry/config, readOnly: true}
            - {name: token, mountPath: /etc/skerry/token, readOnly: true}
            {{- if $hub.tls.caSecretName }}
            - {name: ca, mountPath: /etc/skerry/ca, readOnly: true}
            {{- end }}
      volumes:
        - name: config
          configMap: {name: {{ $name }}, items: [{key: config.yaml, path: config.yaml}]}
        - name: token
          secret:
            secretName: {{ $hub.tokenSecretName | default .Values.secretName | quote }}
            defaultMode: 0440
            items: [{key: token, path: token}]
        {{- with $hub.tls.caSecretName }}
        - name: ca
          secret: {secretName: {{ quote . }}, items: [{key: ca.crt, path: ca.crt}]}
        {{- end }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{ $metadata }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {{ toJson $labels }}
{{- if .Values.networkPolicy.enabled }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{ $metadata }}
spec:
  podSelector:
    matchLabels: {{ toJson $labels }}
  policyTypes: [Ingress]
  {{- with .Values.networkPolicy.scrapers }}
  ingress: [{ports: [{port: 7402}], from: {{ toJson . }}}]
  {{- end }}
{{- end }}
{{- end }}
