{{- $hub := .Values.hub }}
{{- if $hub.enabled }}
{{- $name := printf "%s-hub" (include "skerry.name" .) }}
{{- $global := printf "%s-%s" .Release.Namespace $name }}
{{- $subjects := dict "kind" "ServiceAccount" "name" $name "namespace" .Release.Namespace | list | toJson }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: {{ $global }}}
rules:
  - apiGroups: [skerry.dev]
    resources: [applications, fleetdeployments, placementpolicies, clusters]
    verbs: [get, list, watch, patch]
  - apiGroups: [skerry.dev]
    resources: [applications/status, fleetdeployments/status, placementpolicies/status, clusters/status]
    verbs: [patch]
  - {apiGroups: [events.k8s.io], resources: [events], verbs: [create, patch]}
  # To tell a deletion that was meant from one that comes with its namespace or its CRD.
  - {apiGroups: [""], resources: [namespaces], verbs: [get]}
  - {apiGroups: [apiextensions.k8s.io], resources: [customresourcedefinitions], verbs: [get]}
  {{- if $hub.inventory.namespace }}
  - {apiGroups: [multicluster.x-k8s.io], resources: [clusterprofiles], verbs: [get, list, watch, patch]}
  {{- end }}
  {{- if $hub.inventory.publishDecisions }}
  - {apiGroups: [multicluster.x-k8s.io], resources: [placementdecisions], verbs: [list, create, update, delete]}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: {{ $global }}}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $global }}}
subjects: {{ $subjects }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: {{ $name }}, namespace: {{ quote .Release.Namespace }}}
rules:
  - {apiGroups: [""], resources: [secrets], verbs: [get, list, watch]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [{{ print "skerry-hub-" $hub.name | quote }}]
    verbs: [get, update]
  {{- if $hub.dnsProvider }}
  - {apiGroups: [externaldns.k8s.io], resources: [dnsendpoints], verbs: [get, list, create, patch, delete]}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: {{ $name }}, namespace: {{ quote .Release.Namespace }}}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}}
subjects: {{ $subjects }}
{{- end }}
