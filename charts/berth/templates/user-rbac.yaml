{{- define "berth.viewRules" -}}
- apiGroups: [berth.dev]
  resources: [jobs, jobs/status, nodepolicies, queues, joblimits, nodereservations]
  verbs: [get, list, watch]
{{- end }}

{{- /* No write on jobs/status: it is the record of what has run. */}}
{{- define "berth.editRules" -}}
- apiGroups: [berth.dev]
  resources: [jobs]
  verbs: [get, list, watch, create, update, patch, delete, deletecollection]
{{- end }}

{{- define "berth.policyRules" -}}
- apiGroups: [berth.dev]
  resources: {{ include "berth.policyResources" . }}
  verbs: [create, update, patch, delete, deletecollection]
# Admission asks for this verb before it lets someone change another user's Job.
- apiGroups: [berth.dev]
  resources: [jobs]
  verbs: [administer]
{{- end }}

{{- /*
These list their rules and aggregate none: Kubernetes' controller can bring an aggregating role back as an
uninstall deletes its parts, and the next install would then fail.
*/}}
{{- $roles := dict
  "view" (list "view")
  "edit" (list "edit")
  "edit-policy" (list "policy")
  "viewer" (list "read" "view")
  "admin" (list "read" "view" "edit" "policy")
}}
{{- $subjects := dict "viewer" .Values.rbac.viewers "admin" .Values.rbac.admins }}
{{- range $role, $parts := $roles }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: berth-{{ $role }}
  labels:
    {{- include "berth.labels" $ | nindent 4 }}
    {{- if has $role (list "view" "edit") }}
    rbac.authorization.k8s.io/aggregate-to-{{ $role }}: {{ $.Values.rbac.aggregate | quote }}
    {{- end }}
rules:
  {{- range $parts }}
  {{- include (printf "berth.%sRules" .) $ | nindent 2 }}
  {{- end }}
{{- with get $subjects $role }}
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
