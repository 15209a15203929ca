{{- if .Values.extender.enabled }}
{{ include "berth.account" (dict "root" . "name" "berth-extender") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: berth-extender
  labels: {{- include "berth.labels" . | nindent 4 }}
rules:
  - apiGroups: [""]
    resources: [namespaces, nodes, pods]
    verbs: [list, watch]
  - apiGroups: [berth.dev]
    resources: {{ include "berth.policyResources" . }}
    verbs: [list, watch]
{{- end }}
