{{ include "berth.account" (dict "root" . "name" "berth") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: berth
  labels: {{- include "berth.labels" . | nindent 4 }}
rules:
  {{- include "berth.readRules" . | nindent 2 }}
  - apiGroups: [""]
    resources: [pods]
    verbs: [create, delete, patch]
  - apiGroups: [""]
    resources: [pods/binding, events]
    verbs: [create]
  # Why a plain pod waits; taints.
  - apiGroups: [""]
    resources: [pods/status, nodes]
    verbs: [patch]
  # To name the node of a claim that waits for its first consumer, and see it bound.
  - apiGroups: [""]
    resources: [persistentvolumeclaims]
    verbs: [get, patch]
  # A gang's headless Service, which goes with its Job.
  - apiGroups: [""]
    resources: [services]
    verbs: [create]
  - apiGroups: [berth.dev]
    resources: [jobs/status, nodepolicies/status, queues/status, joblimits/status, nodereservations/status]
    verbs: [patch]
  # ttlSecondsAfterFinished.
  - apiGroups: [berth.dev]
    resources: [jobs]
    verbs: [delete]
  # Clusters that enforce permissions on owner references ask for this before a pod may name its Job.
  - apiGroups: [berth.dev]
    resources: [jobs/finalizers]
    verbs: [update]
  # To warn when nothing stamps the submitter.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations]
    resourceNames: [berth]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: berth
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "berth.labels" . | nindent 4 }}
rules:
  # RBAC cannot narrow `create` to a name.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [berth]
    verbs: [get, update, patch]
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [create]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [berth]
    verbs: [get, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: berth
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "berth.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: berth}
subjects:
  - {kind: ServiceAccount, name: berth, namespace: {{ .Release.Namespace | quote }}}
