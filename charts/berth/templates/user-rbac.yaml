apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: berth-view
  labels:
    {{- include "berth.labels" . | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-view: {{ .Values.rbac.aggregate | quote }}
    berth.dev/aggregate-to-viewer: "true"
rules:
  - apiGroups: [berth.dev]
    resources: [jobs, jobs/status, nodepolicies, queues, joblimits, nodereservations]
    verbs: [get, list, watch]
---
# No write on jobs/status: it is the record of what has run.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: berth-edit
  labels:
    {{- include "berth.labels" . | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-edit: {{ .Values.rbac.aggregate | quote }}
    berth.dev/aggregate-to-admin: "true"
rules:
  - apiGroups: [berth.dev]
    resources: [jobs]
    verbs: [get, list, watch, create, update, patch, delete, deletecollection]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: berth-view-cluster
  labels:
    {{- include "berth.labels" . | nindent 4 }}
    berth.dev/aggregate-to-viewer: "true"
rules:
  {{- include "berth.readRules" . | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: berth-edit-policy
  labels:
    {{- include "berth.labels" . | nindent 4 }}
    berth.dev/aggregate-to-admin: "true"
rules:
  - apiGroups: [berth.dev]
    resources: {{ include "berth.policyResources" . }}
    verbs: [create, update, patch, delete, deletecollection]
  # Admission asks for this verb before it lets someone change another user's Job.
  - apiGroups: [berth.dev]
    resources: [jobs]
    verbs: [administer]
{{- $roles := dict "viewer" .Values.rbac.viewers "admin" .Values.rbac.admins }}
{{- range $role, $subjects := $roles }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: berth-{{ $role }}
  labels: {{- include "berth.labels" $ | nindent 4 }}
aggregationRule:
  clusterRoleSelectors:
    - matchLabels: {berth.dev/aggregate-to-viewer: "true"}
    {{- if eq $role "admin" }}
    - matchLabels: {berth.dev/aggregate-to-admin: "true"}
    {{- end }}
{{- with $subjects }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: berth-{{ $role }}
  labels: {{- include "berth.labels" $ | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: berth-{{ $role }}}
subjects: {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}
---
# The usage history names every user, so nobody reads it by default.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: berth-usage
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "berth.labels" . | nindent 4 }}
rules:
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [berth]
    verbs: [get]
{{- with concat .Values.rbac.admins .Values.rbac.viewers .Values.rbac.usageReaders }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: berth-usage
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{- include "berth.labels" $ | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: berth-usage}
subjects: {{- toYaml . | nindent 2 }}
{{- end }}
