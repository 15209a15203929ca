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
webhook:
  name: admission.berth.dev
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
    - UPDATE
    resources:
    - '*'
  matchConditions:
  - name: spec-is-new
    expression: request.operation == 'CREATE' || has(object.spec) != has(oldObject.spec) || (has(object.spec) &&
      object.spec != oldObject.spec)
