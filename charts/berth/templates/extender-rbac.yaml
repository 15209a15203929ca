{{- if .Values.extender.enabled }}
{{ include "berth.account" (dict "root" . "name" "berth-extender") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: berth-extender
  labels: {{- include "berth.labels" . | nindent 4 }}
rules:
  {{- include "berth.readRules" . | nindent 2 }}
{{- end }}
