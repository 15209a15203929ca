{{- if .Values.extender.enabled }}
{{- $values := .Values.extender }}
{{- $this := dict "root" . "name" "berth-extender" "replicas" $values.replicas }}
{{ include "berth.deployment" $this }}
      containers:
        - {{- include "berth.container" . | nindent 10 }}
          args: [extender, "--host=$(POD_IP)", "--port={{ $values.port }}"]
          {{- include "berth.podAddress" . | nindent 10 }}
          ports:
            - {name: http, containerPort: {{ $values.port }}}
          {{- include "berth.probes" (dict "port" "http" "scheme" "HTTP" "ready" "/healthz") | nindent 10 }}
          {{- include "berth.drain" . | nindent 10 }}
          resources: {{- toYaml $values.resources | nindent 12 }}
---
apiVersion: v1
kind: Service
metadata: {{- include "berth.metadata" $this | nindent 2 }}
spec:
  {{- with $values.clusterIP }}
  clusterIP: {{ quote . }}
  {{- end }}
  selector: {{- include "berth.selector" $this | nindent 4 }}
  ports:
    - {name: http, port: {{ $values.port }}, targetPort: http}
{{- end }}
