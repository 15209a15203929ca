{{- if .Values.admission.enabled }}
{{ include "berth.account" (dict "root" . "name" "berth-admission") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: berth-admission
  labels: {{- include "berth.labels" . | nindent 4 }}
rules:
  - apiGroups: [""]
    resources: [nodes]
    verbs: [list, watch]
  - apiGroups: [berth.dev]
    resources: {{ include "berth.policyResources" . }}
    verbs: [list, watch]
  # To ask whether someone may edit another user's Job.
  - apiGroups: [authorization.k8s.io]
    resources: [subjectaccessreviews]
    verbs: [create]
{{- end }}
