# The control plane. It needs an image built from deploy/Dockerfile, and a Secret named "skerry" with the entries
# database-url, token and key. See docs/operating.md.
#
# The four Deployments differ only in the service that they run, and in whether they are given the key.
apiVersion: v1
kind: Namespace
metadata:
  name: skerry
  labels:
    pod-security.kubernetes.io/enforce: restricted
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: cluster-watcher
  namespace: skerry
spec:
  replicas: 1
  selector:
    matchLabels: {app.kubernetes.io/name: skerry, app.kubernetes.io/component: cluster-watcher}
  template:
    metadata:
      labels: {app.kubernetes.io/name: skerry, app.kubernetes.io/component: cluster-watcher}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext: {runAsNonRoot: true, runAsUser: 65532, fsGroup: 65532, seccompProfile: {type: RuntimeDefault}}
      containers:
        - name: skerry
          image: skerry:0.1.0
          args:
            - serve
            - cluster-watcher
            - --listen=0.0.0.0:7400
            - --internal-listen=0.0.0.0:7401
            - --advertise=$(POD_IP):7401
            - --allow-plaintext
            - --token-file=/etc/skerry/token
            - --key-file=/etc/skerry/key
          env:
            - {name: POD_IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}
            - {name: SKERRY_DATABASE_URL, valueFrom: {secretKeyRef: {name: skerry, key: database-url}}}
          ports: [{name: public, containerPort: 7400}, {name: internal, containerPort: 7401}]
          readinessProbe: {grpc: {port: 7400}, periodSeconds: 5}
          livenessProbe: {tcpSocket: {port: 7400}}
          resources: {requests: {cpu: 100m, memory: 128Mi}}
          securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
          volumeMounts: [{name: secrets, mountPath: /etc/skerry, readOnly: true}]
      volumes:
        - name: secrets
          secret: {secretName: skerry, defaultMode: 0440, items: [{key: token, path: token}, {key: key, path: key}]}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: planner
  namespace: skerry
spec:
  replicas: 1
  selector:
    matchLabels: {app.kubernetes.io/name: skerry, app.kubernetes.io/component: planner}
  template:
    metadata:
      labels: {app.kubernetes.io/name: skerry, app.kubernetes.io/component: planner}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext: {runAsNonRoot: true, runAsUser: 65532, fsGroup: 65532, seccompProfile: {type: RuntimeDefault}}
      containers:
        - name: skerry
          image: skerry:0.1.0
          args:
            - serve
            - planner
            - --listen=0.0.0.0:7400
            - --internal-listen=0.0.0.0:7401
            - --advertise=$(POD_IP):7401
            - --allow-plaintext
            - --token-file=/etc/skerry/token
            - --key-file=/etc/skerry/key
          env:
            - {name: POD_IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}
            - {name: SKERRY_DATABASE_URL, valueFrom: {secretKeyRef: {name: skerry, key: database-url}}}
          ports: [{name: public, containerPort: 7400}, {name: internal, containerPort: 7401}]
          readinessProbe: {grpc: {port: 7400}, periodSeconds: 5}
          livenessProbe: {tcpSocket: {port: 7400}}
          resources: {requests: {cpu: 100m, memory: 128Mi}}
          securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
          volumeMounts: [{name: secrets, mountPath: /etc/skerry, readOnly: true}]
      volumes:
        - name: secrets
          secret: {secretName: skerry, defaultMode: 0440, items: [{key: token, path: token}, {key: key, path: key}]}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: reconciler
  namespace: skerry
spec:
  replicas: 1
  selector:
    matchLabels: {app.kubernetes.io/name: skerry, app.kubernetes.io/component: reconciler}
  template:
    metadata:
      labels: {app.kubernetes.io/name: skerry, app.kubernetes.io/component: reconciler}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext: {runAsNonRoot: true, runAsUser: 65532, fsGroup: 65532, seccompProfile: {type: RuntimeDefault}}
      containers:
        - name: skerry
          image: skerry:0.1.0
          args:
            - serve
            - reconciler
            - --listen=0.0.0.0:7400
            - --internal-listen=0.0.0.0:7401
            - --advertise=$(POD_IP):7401
            - --allow-plaintext
            - --token-file=/etc/skerry/token
          env:
            - {name: POD_IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}
            - {name: SKERRY_DATABASE_URL, valueFrom: {secretKeyRef: {name: skerry, key: database-url}}}
          ports: [{name: public, containerPort: 7400}, {name: internal, containerPort: 7401}]
          readinessProbe: {grpc: {port: 7400}, periodSeconds: 5}
          livenessProbe: {tcpSocket: {port: 7400}}
          resources: {requests: {cpu: 100m, memory: 128Mi}}
          securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
          volumeMounts: [{name: secrets, mountPath: /etc/skerry, readOnly: true}]
      volumes:
        - name: secrets
          secret: {secretName: skerry, defaultMode: 0440, items: [{key: token, path: token}]}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: status-aggregator
  namespace: skerry
spec:
  replicas: 1
  selector:
    matchLabels: {app.kubernetes.io/name: skerry, app.kubernetes.io/component: status-aggregator}
  template:
    metadata:
      labels: {app.kubernetes.io/name: skerry, app.kubernetes.io/component: status-aggregator}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext: {runAsNonRoot: true, runAsUser: 65532, fsGroup: 65532, seccompProfile: {type: RuntimeDefault}}
      containers:
        - name: skerry
          image: skerry:0.1.0
          args:
            - serve
            - status-aggregator
            - --listen=0.0.0.0:7400
            - --internal-listen=0.0.0.0:7401
            - --advertise=$(POD_IP):7401
            - --allow-plaintext
            - --token-file=/etc/skerry/token
          env:
            - {name: POD_IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}
            - {name: SKERRY_DATABASE_URL, valueFrom: {secretKeyRef: {name: skerry, key: database-url}}}
          ports: [{name: public, containerPort: 7400}, {name: internal, containerPort: 7401}]
          readinessProbe: {grpc: {port: 7400}, periodSeconds: 5}
          livenessProbe: {tcpSocket: {port: 7400}}
          resources: {requests: {cpu: 100m, memory: 128Mi}}
          securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
          volumeMounts: [{name: secrets, mountPath: /etc/skerry, readOnly: true}]
      volumes:
        - name: secrets
          secret: {secretName: skerry, defaultMode: 0440, items: [{key: token, path: token}]}
---
# Any replica of any service answers every public call.
apiVersion: v1
kind: Service
metadata:
  name: skerry
  namespace: skerry
spec:
  selector: {app.kubernetes.io/name: skerry}
  ports: [{name: grpc, port: 7400, targetPort: public, appProtocol: kubernetes.io/h2c}]
---
# Neither port has TLS, and the internal one carries member credentials and Secrets.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: skerry
  namespace: skerry
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: skerry}
  policyTypes: [Ingress]
  ingress:
    - from: [{podSelector: {matchLabels: {app.kubernetes.io/name: skerry}}}]
      ports: [{port: 7401}]
    - from: [{namespaceSelector: {matchLabels: {skerry.dev/client: "true"}}}]
      ports: [{port: 7400}]
