{{- $values := .Values }}
{{- $any := ternary "[::]" "0.0.0.0" $values.ipv6 }}
{{- $podIP := ternary "[$(POD_IP)]" "$(POD_IP)" $values.ipv6 }}
{{- $oidcCA := and $values.oidc.issuer $values.oidc.caConfigMapName }}
{{- $oidcSecret := and $values.oidc.issuer $values.oidc.clientSecretName }}
{{- range $workload := include "skerry.workloads" . | fromYamlArray }}
{{- $needsKey := has .service (list "cluster-watcher" "planner") }}
{{- $plugins := and (eq .service "cluster-watcher") $values.credentialPlugins }}
{{- $annotations := .podAnnotations | default dict }}
{{- if $plugins }}
  {{- $_ := set $annotations "checksum/credential-plugins" (toYaml $plugins | sha256sum) }}
{{- end }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- dict "root" $ "name" .name "labels" .labels "annotations" .serviceAccount.annotations
    | include "skerry.metadata" | nindent 2 }}
automountServiceAccountToken: false
---
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "skerry.metadata" (dict "root" $ "name" .name "labels" .labels) | nindent 2 }}
spec:
  {{- if not .autoscaling.enabled }}
  replicas: {{ .replicas }}
  {{- end }}
  strategy:
    type: RollingUpdate
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  minReadySeconds: 10 # Shards settle before the next pod goes.
  selector:
    matchLabels: {{- toYaml .labels | nindent 6 }}
  template:
    metadata:
      labels: {{- merge dict .labels (.podLabels | default dict) | toYaml | nindent 8 }}
      {{- with $annotations }}
      annotations: {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ .name }}
      automountServiceAccountToken: {{ .serviceAccount.automountToken }}
      enableServiceLinks: false
      # The drain delay, 20 s for calls in flight, and 5 s to spare.
      terminationGracePeriodSeconds: {{ add .drainDelaySeconds 25 }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      {{- with $values.imagePullSecrets }}
      imagePullSecrets: {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- range $field := list "nodeSelector" "tolerations" "priorityClassName" }}
      {{- with get $workload $field }}
      {{ $field }}: {{ toJson . }}
      {{- end }}
      {{- end }}
      {{- with .topologyKeys }}
      topologySpreadConstraints:
        {{- range . }}
        - topologyKey: {{ . }}
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels: {{- toYaml $workload.labels | nindent 14 }}
        {{- end }}
      {{- end }}
      containers:
        - name: skerry
          image: {{ include "skerry.image" $ | quote }}
          imagePullPolicy: {{ $values.image.pullPolicy }}
          args:
            - serve
            - {{ .service }}
            - --listen={{ $any }}:7400
            - --internal-listen={{ $any }}:7401
            - --metrics-listen={{ $any }}:7402
            - --advertise={{ $podIP }}:7401
            - --drain-delay={{ int .drainDelaySeconds }}s
            - --database-connections={{ int .databaseConnections }}
            - --log-format=json
            - --internal-cert=/etc/skerry/internal-tls/tls.crt
            - --internal-key=/etc/skerry/internal-tls/tls.key
            - --internal-ca=/etc/skerry/internal-tls/ca.crt
            {{- if $values.tls.plaintext }}
            - --allow-plaintext
            {{- else }}
            - --tls-cert=/etc/skerry/tls/tls.crt
            - --tls-key=/etc/skerry/tls/tls.key
            {{- end }}
            {{- if $values.bootstrapToken }}
            - --token-file=/etc/skerry/secrets/token
            {{- end }}
            {{- if $needsKey }}
            - --key-file=/etc/skerry/secrets/key
            {{- end }}
            {{- range $values.corsOrigins }}
            - {{ print "--cors-origin=" . | quote }}
            {{- end }}
            {{- if .readOnly }}
            - --read-only
            {{- end }}
            {{- if $values.oidc.issuer }}
            - {{ print "--oidc-issuer=" $values.oidc.issuer | quote }}
            - {{ print "--oidc-audience=" $values.oidc.audience | quote }}
            - {{ print "--oidc-user-claim=" $values.oidc.userClaim | quote }}
            - {{ print "--oidc-groups-claim=" $values.oidc.groupsClaim | quote }}
            {{- with $values.oidc.scopes }}
            - {{ join "," . | print "--oidc-scopes=" | quote }}
            {{- end }}
            {{- end }}
            {{- if $oidcSecret }}
            - --oidc-client-secret-file=/etc/skerry/oidc-client/client-secret
            {{- end }}
            {{- if $oidcCA }}
            - --oidc-ca=/etc/skerry/oidc/ca.crt
            {{- end }}
            {{- if $plugins }}
            - --credential-plugins=/etc/skerry/credential-plugins/plugins.yaml
            {{- end }}
            {{- range .extraArgs }}
            - {{ quote . }}
            {{- end }}
          env:
            - name: POD_IP
              valueFrom:
                fieldRef: {fieldPath: status.podIP}
            - name: SKERRY_DATABASE_URL
              valueFrom:
                secretKeyRef: {name: {{ quote $values.secretName }}, key: database-url}
            - name: SKERRY_DATABASE_LISTEN_URL
              valueFrom:
                secretKeyRef: {name: {{ quote $values.secretName }}, key: database-listen-url, optional: true}
            {{- if .readOnly }}
            - name: SKERRY_DATABASE_STANDBY_URL
              valueFrom:
                secretKeyRef: {name: {{ quote $values.secretName }}, key: database-standby-url, optional: true}
            {{- end }}
            {{- with $values.log }}
            - {name: SKERRY_LOG, value: {{ quote . }}}
            {{- end }}
            {{- with $values.otlp.endpoint }}
            - {name: OTEL_EXPORTER_OTLP_ENDPOINT, value: {{ quote . }}}
            {{- end }}
            {{- with .extraEnv }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          ports:
            - {name: public, containerPort: 7400}
            - {name: internal, containerPort: 7401}
            - {name: metrics, containerPort: 7402}
          # /livez answers while the database is away, so neither an outage nor a long migration restarts the pod.
          livenessProbe:
            httpGet: {path: /livez, port: metrics}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 5
            timeoutSeconds: 3
            failureThreshold: 2
          resources: {{- toYaml .resources | nindent 12 }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: internal-tls, mountPath: /etc/skerry/internal-tls, readOnly: true}
            {{- if not $values.tls.plaintext }}
            - {name: tls, mountPath: /etc/skerry/tls, readOnly: true}
            {{- end }}
            {{- if or $values.bootstrapToken $needsKey }}
            - {name: secrets, mountPath: /etc/skerry/secrets, readOnly: true}
            {{- end }}
            {{- if $oidcCA }}
            - {name: oidc, mountPath: /etc/skerry/oidc, readOnly: true}
            {{- end }}
            {{- if $oidcSecret }}
            - {name: oidc-client, mountPath: /etc/skerry/oidc-client, readOnly: true}
            {{- end }}
            {{- if $plugins }}
            - {name: credential-plugins, mountPath: /etc/skerry/credential-plugins, readOnly: true}
            {{- end }}
            {{- with .extraVolumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
      volumes:
        - name: internal-tls
          secret:
            secretName: {{ include "skerry.internalTlsSecret" $ | quote }}
            defaultMode: 0440
            items: [{key: tls.crt, path: tls.crt}, {key: tls.key, path: tls.key}, {key: ca.crt, path: ca.crt}]
        {{- if not $values.tls.plaintext }}
        - name: tls
          secret:
            secretName: {{ quote $values.tls.secretName }}
            defaultMode: 0440
            items: [{key: tls.crt, path: tls.crt}, {key: tls.key, path: tls.key}]
        {{- end }}
        {{- if or $values.bootstrapToken $needsKey }}
        - name: secrets
          secret:
            secretName: {{ quote $values.secretName }}
            defaultMode: 0440
            items:
              {{- if $values.bootstrapToken }}
              - {key: token, path: token}
              {{- end }}
              {{- if $needsKey }}
              - {key: key, path: key}
              {{- end }}
        {{- end }}
        {{- if $oidcCA }}
        - name: oidc
          configMap:
            name: {{ quote $values.oidc.caConfigMapName }}
            items: [{key: ca.crt, path: ca.crt}]
        {{- end }}
        {{- if $oidcSecret }}
        - name: oidc-client
          secret:
            secretName: {{ quote $values.oidc.clientSecretName }}
            defaultMode: 0440
            items: [{key: client-secret, path: client-secret}]
        {{- end }}
        {{- if $plugins }}
        - name: credential-plugins
          configMap:
            name: {{ include "skerry.name" $ }}-credential-plugins
            items: [{key: plugins.yaml, path: plugins.yaml}]
        {{- end }}
        {{- with .extraVolumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
{{- end }}
