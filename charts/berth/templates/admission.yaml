{{- if .Values.admission.enabled }}
{{- $values := .Values.admission }}
{{- $facts := .Files.Get "files/facts.yaml" | fromYaml }}
{{- $this := dict "root" . "name" "berth-admission" "replicas" $values.replicas }}
{{- $authority := $values.caBundle | b64enc }}
{{- if $values.existingSecret }}
{{- if not (or $values.caBundle $values.webhookAnnotations) }}
{{- fail "admission.existingSecret needs admission.caBundle, or admission.webhookAnnotations for a tool that injects it" }}
{{- end }}
{{- else }}
{{- /* An upgrade keeps the certificate. The authority's key is thrown away, so it can sign nothing else. */}}
{{- $tls := (lookup "v1" "Secret" .Release.Namespace "berth-admission").data }}
{{- if not $tls }}
{{- $host := printf "berth-admission.%s.svc" .Release.Namespace }}
{{- $ca := genCA "berth-admission" 3650 }}
{{- $pair := genSignedCert "berth-admission" nil (list $host) 3650 $ca }}
{{- $tls = dict "ca.crt" (b64enc $ca.Cert) "tls.crt" (b64enc $pair.Cert) "tls.key" (b64enc $pair.Key) }}
{{- end }}
{{- $authority = get $tls "ca.crt" }}
{{- $_ := set $this "annotations" (dict "checksum/authority" (sha256sum $authority)) }}
apiVersion: v1
kind: Secret
metadata: {{- include "berth.metadata" $this | nindent 2 }}
type: kubernetes.io/tls
data: {{- toYaml $tls | nindent 2 }}
---
{{- end }}
{{ include "berth.deployment" $this }}
      containers:
        - {{- include "berth.container" . | nindent 10 }}
          args: [admission, "--host=$(POD_IP)", "--port={{ $values.port }}", --cert-dir=/etc/berth/tls]
          {{- include "berth.podAddress" . | nindent 10 }}
          ports:
            - {name: https, containerPort: {{ $values.port }}}
          {{- include "berth.probes" (dict "port" "https" "scheme" "HTTPS" "ready" "/healthz") | nindent 10 }}
          {{- include "berth.drain" . | nindent 10 }}
          resources: {{- toYaml $values.resources | nindent 12 }}
          volumeMounts:
            - {name: tls, mountPath: /etc/berth/tls, readOnly: true}
      volumes:
        - name: tls
          secret: {secretName: {{ $values.existingSecret | default "berth-admission" | quote }}}
---
apiVersion: v1
kind: Service
metadata: {{- include "berth.metadata" $this | nindent 2 }}
spec:
  selector: {{- include "berth.selector" $this | nindent 4 }}
  ports:
    - {name: https, port: 443, targetPort: https}
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: {{ $facts.webhookConfiguration }}
  labels: {{- include "berth.labels" . | nindent 4 }}
  {{- with $values.webhookAnnotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
webhooks:
  {{- range $facts.webhooks }}
  - {{- toYaml . | nindent 4 }}
    clientConfig:
      service: {name: berth-admission, namespace: {{ $.Release.Namespace | quote }}, path: {{ $facts.webhookPath }}}
      {{- with $authority }}
      caBundle: {{ . }}
      {{- end }}
  {{- end }}
{{- end }}
