# Written by `make generate`; do not edit.
taints:
- berth.dev/dedicated
- status-taint.cluster-autoscaler.kubernetes.io/berth-exclusive
- status-taint.cluster-autoscaler.kubernetes.io/berth-hold
passingTaints:
- status-taint.cluster-autoscaler.kubernetes.io/berth-exclusive
- status-taint.cluster-autoscaler.kubernetes.io/berth-hold
webhookConfiguration: berth
webhookPath: /review
webhooks:
- name: create.berth.dev
  admissionReviewVersions:
  - v1
  sideEffects: None
  failurePolicy: Fail
  timeoutSeconds: 10
  reinvocationPolicy: IfNeeded
  rules:
  - apiGroups:
    - berth.dev
    apiVersions:
    - v1alpha1
    operations:
    - CREATE
    resources:
    - '*'
- name: update.berth.dev
  admissionReviewVersions:
  - v1
  sideEffects: None
  failurePolicy: Fail
  timeoutSeconds: 10
  reinvocationPolicy: IfNeeded
  rules:
  - apiGroups:
    - berth.dev
    apiVersions:
    - v1alpha1
    operations:
    - UPDATE
    resources:
    - '*'
  matchConditions:
  - name: spec-changes
    expression: has(object.spec) != has(oldObject.spec) || (has(object.spec) && object.spec != oldObject.spec)
