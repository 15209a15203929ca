{{/* These take root and name, the name of a Deployment and of its service account, unless they say otherwise. */}}

{{- define "berth.selector" -}}
app.kubernetes.io/name: berth
app.kubernetes.io/component: {{ eq .name "berth" | ternary "operator" (trimPrefix "berth-" .name) }}
{{- end }}

{{- define "berth.metadata" -}}
name: {{ .name }}
namespace: {{ .root.Release.Namespace | quote }}
labels: {{- include "berth.componentLabels" . | nindent 2 }}
{{- end }}

{{/* Also takes labels, which cannot replace the chart's own. */}}
{{- define "berth.componentLabels" -}}
{{- merge (include "berth.selector" . | fromYaml) (include "berth.labels" .root | fromYaml) (.labels | default dict) | toYaml }}
{{- end }}

{{/* The start of a container. Takes the root alone. */}}
{{- define "berth.container" -}}
{{- $image := .Values.image -}}
name: berth
{{- if $image.digest }}
image: {{ printf "%s@%s" $image.repository $image.digest | quote }}
{{- else }}
image: {{ printf "%s:%s" $image.repository ($image.tag | default .Chart.AppVersion) | quote }}
{{- end }}
imagePullPolicy: {{ $image.pullPolicy }}
securityContext: {{- toYaml .Values.pods.containerSecurityContext | nindent 2 }}
terminationMessagePolicy: FallbackToLogsOnError
{{- end }}

{{/*
A pod template, up to its containers. Also takes annotations, and the taints to tolerate: only Berth lifts its
taints, so its own pods must never wait behind them.
*/}}
{{- define "berth.pod" -}}
{{- $pods := .root.Values.pods -}}
metadata:
  labels: {{- include "berth.componentLabels" (dict "root" .root "name" .name "labels" $pods.labels) | nindent 4 }}
  {{- with merge (dict) (.annotations | default dict) $pods.annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  serviceAccountName: {{ .name }}
  enableServiceLinks: false
  securityContext: {{- toYaml $pods.securityContext | nindent 4 }}
  {{- with .root.Values.image.pullSecrets }}
  imagePullSecrets: {{- toYaml . | nindent 4 }}
  {{- end }}
  nodeSelector: {{- merge (dict) $pods.nodeSelector (dict "kubernetes.io/os" "linux") | toYaml | nindent 4 }}
  tolerations:
    {{- range .taints }}
    - {key: {{ . }}, operator: Exists, effect: NoSchedule}
    {{- end }}
    {{- with $pods.tolerations }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
  affinity:
    {{- if $pods.affinity }}
    {{- toYaml $pods.affinity | nindent 4 }}
    {{- else }}
    nodeAffinity:
      preferredDuringSchedulingIgnoredDuringExecution:
        - weight: 100
          preference:
            matchExpressions: [{key: node-role.kubernetes.io/control-plane, operator: Exists}]
    podAntiAffinity:
      preferredDuringSchedulingIgnoredDuringExecution:
        - weight: 100
          podAffinityTerm:
            topologyKey: kubernetes.io/hostname
            labelSelector:
              matchLabels: {{- include "berth.selector" . | nindent 16 }}
    {{- end }}
{{- end }}

{{/* A disruption budget, then a Deployment up to its containers. Also takes replicas and annotations. */}}
{{- define "berth.deployment" -}}
{{- if .root.Values.pods.disruptionBudget -}}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{- include "berth.metadata" . | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "berth.selector" . | nindent 6 }}
---
{{ end -}}
{{- $facts := .root.Files.Get "files/facts.yaml" | fromYaml -}}
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "berth.metadata" . | nindent 2 }}
spec:
  replicas: {{ .replicas }}
  revisionHistoryLimit: 3
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels: {{- include "berth.selector" . | nindent 6 }}
  template:
    {{- include "berth.pod" (merge (dict "taints" $facts.passingTaints) .) | nindent 4 }}
      priorityClassName: {{ .root.Values.pods.priorityClassName | default "berth" | quote }}
{{- end }}

{{/* Takes port, scheme, and ready, the path for readiness. The first list of a large cluster takes minutes. */}}
{{- define "berth.probes" -}}
startupProbe:
  httpGet: {path: /healthz, port: {{ .port }}, scheme: {{ .scheme }}}
  periodSeconds: 2
  timeoutSeconds: 5
  failureThreshold: 300
readinessProbe:
  httpGet: {path: {{ .ready }}, port: {{ .port }}, scheme: {{ .scheme }}}
  periodSeconds: 5
  timeoutSeconds: 5
livenessProbe:
  httpGet: {path: /healthz, port: {{ .port }}, scheme: {{ .scheme }}}
  periodSeconds: 15
  timeoutSeconds: 10
  failureThreshold: 8
{{- end }}

{{/* Goes on answering until callers have seen the pod leave its Service. */}}
{{- define "berth.drain" -}}
lifecycle:
  preStop:
    sleep: {seconds: 5}
{{- end }}

{{/* Listening on the pod's own address works on IPv4 and IPv6 clusters alike. */}}
{{- define "berth.podAddress" -}}
env:
  - name: POD_IP
    valueFrom: {fieldRef: {fieldPath: status.podIP}}
{{- end }}
