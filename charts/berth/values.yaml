# `make generate` writes values.schema.json and docs/reference/values.md from this file.
# A value's type is that of its default. A `schema:` comment on its line narrows or replaces that.

image:
  # The image built from Berth's Dockerfile. None is published, so name the registry that you pushed it to.
  repository: berth  # schema: {minLength: 1}
  # Empty means the chart's appVersion.
  tag: ""
  # Pins the image by content, as sha256:..., in place of the tag.
  digest: ""  # schema: {pattern: "^(sha256:[0-9a-f]{64})?$"}
  # When the kubelet pulls it.
  pullPolicy: IfNotPresent  # schema: {enum: [Always, IfNotPresent, Never]}
  # Secrets for pulling it, each as {name: ...}.
  pullSecrets: []

operator:
  # One replica decides and the others stand by. With 0, nothing new starts.
  replicas: 2  # schema: {minimum: 0}
  # The order of waiting jobs, fair or fifo. Unset leaves the default of `berth run`.
  order: null  # schema: {type: [string, "null"], enum: [fair, fifo, null]}
  # How many waiting jobs may hold nodes at a time. Unset leaves the default of `berth run`.
  holds: null  # schema: {type: [integer, "null"], minimum: 0}
  # Breaks ties between nodes, pack or spread. Unset leaves the default of `berth run`.
  packing: null  # schema: {type: [string, "null"], enum: [pack, spread, null]}
  # More arguments for `berth run`.
  extraArgs: []  # schema: {items: {type: string}}
  # There is no limit, since memory grows with the cluster and a throttled leader can lose its Lease.
  resources:
    requests: {cpu: 250m, memory: 256Mi}

admission:
  # Without admission, anyone who can create a Job can write any user into it.
  enabled: true
  # While no replica is ready, Berth's resources cannot be created or edited.
  replicas: 2  # schema: {minimum: 1}
  # The port in the pod. The API server must be able to reach it.
  port: 10250  # schema: {minimum: 1024, maximum: 65535}
  # A TLS Secret of your own for berth-admission.NAMESPACE.svc. Empty means that the chart makes one.
  existingSecret: ""
  # With existingSecret, its certificate authority in PEM.
  caBundle: ""
  # Annotations of the webhook configuration, such as one that has another tool inject the authority.
  webhookAnnotations: {}  # schema: {additionalProperties: {type: string}}
  # For each replica.
  resources:
    requests: {cpu: 100m, memory: 192Mi}

extender:
  # Serve the kube-scheduler extender, as the Service berth-extender.
  enabled: false
  # Every replica answers.
  replicas: 2  # schema: {minimum: 1}
  # The port of the pod and of the Service.
  port: 8888  # schema: {minimum: 1024, maximum: 65535}
  # A fixed address for the Service, since kube-scheduler seldom uses the cluster's DNS.
  clusterIP: ""
  # For each replica.
  resources:
    requests: {cpu: 100m, memory: 256Mi}

pods:
  # Where Berth's own pods run. A node that carries one is never empty, so never takes an exclusive job.
  nodeSelector: {}  # schema: {additionalProperties: {type: string}}
  # Berth's pods tolerate its hold and exclusive taints as well as these.
  tolerations:
    - {key: node-role.kubernetes.io/control-plane, operator: Exists, effect: NoSchedule}
  # Replaces the default, which prefers control-plane nodes and keeps replicas apart.
  affinity: {}
  # More labels for Berth's pods.
  labels: {}  # schema: {additionalProperties: {type: string}}
  # More annotations for Berth's pods.
  annotations: {}  # schema: {additionalProperties: {type: string}}
  # Empty means the chart's own class, berth, which goes first but evicts nothing.
  priorityClassName: ""
  # The default meets the restricted Pod Security Standard.
  securityContext:
    runAsNonRoot: true
    seccompProfile: {type: RuntimeDefault}
  # The same, for the container.
  containerSecurityContext:
    allowPrivilegeEscalation: false
    readOnlyRootFilesystem: true
    capabilities: {drop: [ALL]}
  # Let a drain take only one replica of each component at a time.
  disruptionBudget: true

rbac:
  # Let Kubernetes' view role read Berth's resources, and its edit and admin roles write Jobs.
  aggregate: true
  # RBAC subjects who set policy, may edit anyone's Job, and see all that viewers see.
  admins: []
  # RBAC subjects who see every job, pod, node and policy, and the usage history.
  viewers: []
  # RBAC subjects who may read the usage history, which names every user.
  usageReaders: []

crds:
  # Install and upgrade the CRDs. An uninstall keeps them, with every Job and policy.
  install: true

flowSchema:
  # Give the Lease's renewals the API server's leader-election priority, so that bulk writes cannot delay them.
  enabled: true

uninstall:
  # Run `berth release` after an uninstall, to remove Berth's taints and finalizers.
  release: true

metrics:
  # The operator's port for /metrics and its probes.
  port: 9464  # schema: {minimum: 1024, maximum: 65535}
  serviceMonitor:
    # Make a ServiceMonitor. It needs the Prometheus Operator.
    enabled: false
    # How often to scrape.
    interval: 30s
    # The labels by which your Prometheus selects it.
    labels: {}  # schema: {additionalProperties: {type: string}}
  alerts:
    # Make a PrometheusRule of files/alerts.yaml. It needs the Prometheus Operator.
    enabled: false
    # The labels by which your Prometheus selects it.
    labels: {}  # schema: {additionalProperties: {type: string}}
  dashboard:
    # Make a ConfigMap of files/dashboard.json, for Grafana's sidecar.
    enabled: false
    # The labels by which the sidecar finds it.
    labels: {grafana_dashboard: "1"}  # schema: {additionalProperties: {type: string}}
