{{- $metrics := .Values.metrics }}
{{- $this := dict "root" . "name" "berth" }}
{{- if $metrics.serviceMonitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata: {{- include "berth.metadata" (merge (dict "labels" $metrics.serviceMonitor.labels) $this) | nindent 2 }}
spec:
  selector:
    matchLabels: {{- include "berth.selector" $this | nindent 6 }}
  endpoints:
    - {port: metrics, interval: {{ $metrics.serviceMonitor.interval | quote }}}
{{- end }}
{{- if $metrics.alerts.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata: {{- include "berth.metadata" (merge (dict "labels" $metrics.alerts.labels) $this) | nindent 2 }}
spec: {{- .Files.Get "files/alerts.yaml" | nindent 2 }}
{{- end }}
{{- if $metrics.dashboard.enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: berth-dashboard
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "berth.componentLabels" (merge (dict "labels" $metrics.dashboard.labels) $this) | nindent 4 }}
data:
  berth.json: {{ .Files.Get "files/dashboard.json" | quote }}
{{- end }}
