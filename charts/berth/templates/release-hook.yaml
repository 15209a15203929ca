{{- if .Values.uninstall.release }}
{{- /* After the delete, so that no operator can put the marks back. The operator's roles have gone by then. */}}
{{- $hook := dict "helm.sh/hook" "post-delete" "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded" }}
{{- $facts := .Files.Get "files/facts.yaml" | fromYaml }}
{{- $this := dict "root" . "name" "berth-release" }}
{{ include "berth.account" (merge (dict "annotations" $hook) $this) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: berth-release
  labels: {{- include "berth.labels" . | nindent 4 }}
  annotations: {{- toYaml $hook | nindent 4 }}
rules:
  - apiGroups: [""]
    resources: [nodes, pods]
    verbs: [get, list, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "berth.metadata" $this | nindent 2 }}
  annotations: {{- toYaml $hook | nindent 4 }}
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [berth]
    verbs: [get, update, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "berth.metadata" $this | nindent 2 }}
  annotations: {{- toYaml $hook | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: berth-release}
subjects:
  - {kind: ServiceAccount, name: berth-release, namespace: {{ .Release.Namespace | quote }}}
---
apiVersion: batch/v1
kind: Job
metadata:
  {{- include "berth.metadata" $this | nindent 2 }}
  annotations:
    {{- toYaml $hook | nindent 4 }}
    helm.sh/hook-weight: "1"
spec:
  backoffLimit: 3
  template:
    {{- include "berth.pod" (merge (dict "taints" $facts.taints) $this) | nindent 4 }}
      restartPolicy: Never
      containers:
        # It requests nothing, so that it fits on a cluster that jobs have filled.
        - {{- include "berth.container" . | nindent 10 }}
          args: [release, "--state-namespace={{ .Release.Namespace }}"]
{{- end }}
