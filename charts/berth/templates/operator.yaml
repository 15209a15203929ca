{{- $this := dict "root" . "name" "berth" "replicas" .Values.operator.replicas -}}
{{ include "berth.deployment" $this }}
      containers:
        - {{- include "berth.container" . | nindent 10 }}
          args:
            - run
            - --state-namespace={{ .Release.Namespace }}
            - --metrics-host=$(POD_IP)
            - --metrics-port={{ .Values.metrics.port }}
            {{- range $flag, $value := pick .Values.operator "order" "holds" "packing" }}
            {{- if not (kindIs "invalid" $value) }}
            - --{{ $flag }}={{ $value }}
            {{- end }}
            {{- end }}
            {{- range .Values.operator.extraArgs }}
            - {{ quote . }}
            {{- end }}
          {{- include "berth.podAddress" . | nindent 10 }}
          ports:
            - {name: metrics, containerPort: {{ .Values.metrics.port }}}
          {{- include "berth.probes" (dict "port" "metrics" "scheme" "HTTP" "ready" "/readyz") | nindent 10 }}
          resources: {{- toYaml .Values.operator.resources | nindent 12 }}
---
apiVersion: v1
kind: Service
metadata: {{- include "berth.metadata" $this | nindent 2 }}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {{- include "berth.selector" $this | nindent 4 }}
  ports:
    - {name: metrics, port: {{ .Values.metrics.port }}, targetPort: metrics}
{{- if not .Values.pods.priorityClassName }}
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: berth
  labels: {{- include "berth.labels" . | nindent 4 }}
description: Berth's own pods get the next free room, and evict nobody's work.
value: 1000000000
preemptionPolicy: Never
{{- end }}
{{- if .Values.flowSchema.enabled }}
---
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  name: berth-lease
  labels: {{- include "berth.labels" . | nindent 4 }}
spec:
  priorityLevelConfiguration: {name: leader-election}
  matchingPrecedence: 250
  distinguisherMethod: {type: ByUser}
  rules:
    - subjects:
        - kind: ServiceAccount
          serviceAccount: {name: berth, namespace: {{ .Release.Namespace | quote }}}
      resourceRules:
        - apiGroups: [coordination.k8s.io]
          resources: [leases]
          verbs: [get, create, update, patch]
          namespaces: [{{ .Release.Namespace | quote }}]
{{- end }}
