# As release 0.1.0 stored them. Never edit this file: a new format gets a new one.
apiVersion: v1
kind: Node
metadata:
  creationTimestamp: '2027-01-04T05:43:56Z'
  labels: {kubernetes.io/arch: amd64, kubernetes.io/hostname: n1, kubernetes.io/os: linux}
  name: n1
  resourceVersion: '234'
  uid: 060d9307-b3ee-4b6d-ad25-fa39ed14ba6b
spec: {}
status:
  allocatable: {cpu: '2', ephemeral-storage: 100Gi, memory: 8Gi, pods: '110'}
  capacity: {cpu: '2', ephemeral-storage: 100Gi, memory: 8Gi, pods: '110'}
  conditions:
  - {lastHeartbeatTime: '2027-01-04T05:43:56Z', lastTransitionTime: '2027-01-04T05:43:56Z', reason: KubeletReady,
    status: 'True', type: Ready}
  daemonEndpoints:
    kubeletEndpoint: {Port: 0}
  nodeInfo: {architecture: amd64, bootID: '', containerRuntimeVersion: '', kernelVersion: '', kubeProxyVersion: '',
    kubeletVersion: '', machineID: '', operatingSystem: linux, osImage: '', systemUUID: ''}
---
apiVersion: v1
kind: Node
metadata:
  creationTimestamp: '2027-01-04T05:43:56Z'
  labels: {kubernetes.io/arch: amd64, kubernetes.io/hostname: n2, kubernetes.io/os: linux, rack: r2}
  name: n2
  resourceVersion: '249'
  uid: 9fc4b9db-a99d-4934-b38e-eccc6fc3aeea
spec:
  taints:
  - {effect: NoSchedule, key: status-taint.cluster-autoscaler.kubernetes.io/berth-exclusive}
status:
  allocatable: {cpu: '2', ephemeral-storage: 100Gi, memory: 8Gi, pods: '110'}
  capacity: {cpu: '2', ephemeral-storage: 100Gi, memory: 8Gi, pods: '110'}
  conditions:
  - {lastHeartbeatTime: '2027-01-04T05:43:56Z', lastTransitionTime: '2027-01-04T05:43:56Z', reason: KubeletReady,
    status: 'True', type: Ready}
  daemonEndpoints:
    kubeletEndpoint: {Port: 0}
  nodeInfo: {architecture: amd64, bootID: '', containerRuntimeVersion: '', kernelVersion: '', kubeProxyVersion: '',
    kubeletVersion: '', machineID: '', operatingSystem: linux, osImage: '', systemUUID: ''}
---
apiVersion: berth.dev/v1alpha1
kind: NodePolicy
metadata: {creationTimestamp: '2027-01-04T05:43:56Z', generation: 1, name: rack, resourceVersion: '246', uid: 5f8f73ee-feb4-4a31-9271-b7e58448dd56}
spec:
  attributes: {Fast: true}
  consumables: {scratch: 10Gi}
  nodeSelector:
    matchLabels: {rack: r2}
  start: TARGET.Exclusive
status:
  conditions:
  - {lastTransitionTime: '2027-01-04T05:43:58Z', message: '', observedGeneration: 1, reason: Valid, status: 'True',
    type: Ready}
---
apiVersion: berth.dev/v1alpha1
kind: Queue
metadata: {creationTimestamp: '2027-01-04T05:43:56Z', generation: 1, name: default, resourceVersion: '247', uid: c737a51e-1556-4a4b-81e6-6725c414b68f}
spec:
  defaults: {walltime: 1h}
  maxWalltime: 2h
status:
  conditions:
  - {lastTransitionTime: '2027-01-04T05:43:58Z', message: '', observedGeneration: 1, reason: Valid, status: 'True',
    type: Ready}
---
apiVersion: berth.dev/v1alpha1
kind: JobLimit
metadata: {creationTimestamp: '2027-01-04T05:43:56Z', generation: 1, name: site, resourceVersion: '245', uid: dc616253-bbc8-4a34-b725-b6fa7e499595}
spec:
  counters: {license.x: 1}
  memoryPerCore: {default: 1Gi, max: 4Gi}
status:
  conditions:
  - {lastTransitionTime: '2027-01-04T05:43:58Z', message: '', observedGeneration: 1, reason: Valid, status: 'True',
    type: Ready}
---
apiVersion: berth.dev/v1alpha1
kind: NodeReservation
metadata: {creationTimestamp: '2027-01-04T05:43:56Z', generation: 1, name: yearly, resourceVersion: '248', uid: 298d88a5-ee49-41e4-9f4d-2e05ad1027e8}
spec: {allNodes: true, duration: 2h, schedule: 0 8 1 7 *, timeZone: UTC}
status:
  conditions:
  - {lastTransitionTime: '2027-01-04T05:43:58Z', message: '', observedGeneration: 1, reason: Valid, status: 'True',
    type: Ready}
---
apiVersion: berth.dev/v1alpha1
kind: Job
metadata:
  annotations: {berth.dev/sim-runtime: 1h}
  creationTimestamp: '2027-01-04T05:43:56Z'
  generation: 1
  name: alone
  namespace: default
  resourceVersion: '252'
  uid: 37794886-a4fc-41eb-8319-5efc08e90d33
spec:
  exclusive: true
  groups: ['system:masters', 'system:authenticated']
  requirements: TARGET.Fast
  reservations: {license.x: 1}
  template:
    spec:
      containers:
      - {image: busybox, name: main}
  user: admin
status:
  choice: {candidates: 1, node: n2}
  conditions:
  - {lastTransitionTime: '2027-01-04T05:43:58Z', message: '', observedGeneration: 1, reason: Placed, status: 'True',
    type: Scheduled}
  granted: {cpu: '2', memory: 8Gi}
  message: runs on n2
  nodes: [n2]
  observedGeneration: 1
  queue: default
  startTime: '2027-01-04T05:43:58Z'
  state: Running
  tasks: {failed: 0, running: 1, succeeded: 0, total: 1}
---
apiVersion: berth.dev/v1alpha1
kind: Job
metadata:
  annotations: {berth.dev/sim-fail-indexes: '2', berth.dev/sim-runtime: 0s}
  creationTimestamp: '2027-01-04T05:43:56Z'
  generation: 1
  name: array
  namespace: default
  resourceVersion: '291'
  uid: 5dee6108-05de-4b06-b78d-16b3ef34c738
spec:
  after:
  - {job: prep}
  array: 1-4
  groups: ['system:masters', 'system:authenticated']
  maxParallel: 1
  memoryGrowth: 2
  reservations: {memory: 2Gi}
  retries: 1
  template:
    spec:
      containers:
      - {image: busybox, name: main}
  user: admin
status:
  array: 1-4
  choice: {candidates: 1, node: n1}
  completionTime: '2027-01-04T05:43:58Z'
  conditions:
  - {lastTransitionTime: '2027-01-04T05:43:58Z', message: '', observedGeneration: 1, reason: Placed, status: 'True',
    type: Scheduled}
  - {lastTransitionTime: '2027-01-04T05:43:58Z', message: '1 of 4 tasks failed; task 2 exited with status 1 on n1,
      after 2 attempts', observedGeneration: 1, reason: TaskFailed, status: 'True', type: Failed}
  dependencies: {prep: Succeeded}
  failedIndexes: '2'
  failure: {exitCode: 1, message: 'task 2 exited with status 1 on n1, after 2 attempts', reason: TaskFailed}
  finishedIndexes: 1-4
  granted: {cpu: '1', memory: 2Gi}
  lastStartTime: '2027-01-04T05:43:58Z'
  message: 1 of 4 tasks failed; task 2 exited with status 1 on n1, after 2 attempts
  nodes: [n1]
  observedGeneration: 1
  queue: default
  reason: TaskFailed
  startTime: '2027-01-04T05:43:58Z'
  state: Failed
  tasks: {failed: 1, running: 0, succeeded: 3, total: 4}
---
apiVersion: berth.dev/v1alpha1
kind: Job
metadata:
  annotations: {berth.dev/sim-memory: 6Gi, berth.dev/sim-runtime: 1h}
  creationTimestamp: '2027-01-04T05:43:56Z'
  generation: 1
  name: hungry
  namespace: default
  resourceVersion: '302'
  uid: 48a62a8b-549d-4cb8-9eec-0c956e0889e4
spec:
  after:
  - {job: array, state: Failed}
  groups: ['system:masters', 'system:authenticated']
  memoryGrowth: 4
  reservations: {memory: 4Gi}
  retries: 2
  template:
    spec:
      containers:
      - {image: busybox, name: main}
  user: admin
status:
  choice: {candidates: 1, node: n1}
  conditions:
  - {lastTransitionTime: '2027-01-04T05:43:59Z', message: 'needs 4 cores, but the largest matching node offers 2
      cores, and needs 16Gi memory, but the largest matching node offers 8Gi memory; JobLimit site allows 4Gi a
      core, so 16Gi memory takes 4 cores', observedGeneration: 1, reason: Unsatisfiable, status: 'False', type: Scheduled}
  dependencies: {array: Failed}
  diagnosis:
    nodes: {available: 0, full: 0, held: 0, jobRefuses: 0, nodeRefuses: 1, tooSmall: 1, total: 2}
    reason: Unsatisfiable
    refusals:
    - {nodes: 1, text: NodePolicy rack starts only TARGET.Exclusive}
    shortfall:
    - {best: 2 cores, needs: 4 cores, resource: cpu}
    - {best: 8Gi memory, needs: 16Gi memory, resource: memory}
    verdict: needs 4 cores, but the largest matching node offers 2 cores, and needs 16Gi memory, but the largest
      matching node offers 8Gi memory; JobLimit site allows 4Gi a core, so 16Gi memory takes 4 cores
  granted: {cpu: '1', memory: 4Gi}
  message: needs 4 cores, but the largest matching node offers 2 cores, and needs 16Gi memory, but the largest matching
    node offers 8Gi memory; JobLimit site allows 4Gi a core, so 16Gi memory takes 4 cores
  nodes: [n1]
  observedGeneration: 1
  queue: default
  reason: Unsatisfiable
  retrying:
  - attempts: 1
    avoid: [n1]
    failures: 1
    indexes: '0'
    memoryKills: 1
    requeues: 0
  startTime: '2027-01-04T05:43:58Z'
  state: Waiting
  tasks: {failed: 0, running: 0, succeeded: 0, total: 1}
---
apiVersion: v1
kind: Pod
metadata:
  annotations: {berth.dev/attempt: '1', berth.dev/launch: 2eb5f4f1, berth.dev/member: '0', berth.dev/placement: '{"node":"n2","size":1,"queue":"default","started":1799041438,"walltime":3600,"exclusive":true,"charge":{"cpu":2000,"memory":8589934592,"pods":1,"scratch":10737418240},"counters":{"license.x":1}}',
    berth.dev/sim-runtime: 1h, berth.dev/user: admin}
  creationTimestamp: '2027-01-04T05:43:58Z'
  finalizers: [berth.dev/outcome]
  generation: 1
  labels: {berth.dev/index: '0', berth.dev/job: alone}
  name: alone-37794-0-1
  namespace: default
  ownerReferences:
  - {apiVersion: berth.dev/v1alpha1, blockOwnerDeletion: true, controller: true, kind: Job, name: alone, uid: 37794886-a4fc-41eb-8319-5efc08e90d33}
  resourceVersion: '261'
  uid: 8b48a385-4fcb-43e9-9e82-4a1780b80fac
spec:
  activeDeadlineSeconds: 3600
  containers:
  - env:
    - {name: BERTH_JOB, value: alone}
    - {name: BERTH_JOB_ID, value: '930695303'}
    - {name: BERTH_INDEX, value: '0'}
    - {name: BERTH_ATTEMPT, value: '1'}
    - {name: BERTH_RANK, value: '0'}
    - {name: BERTH_NODES, value: '1'}
    - {name: BERTH_HOSTS, value: localhost}
    - {name: BERTH_CPUS, value: '2'}
    - {name: BERTH_MEMORY, value: '8589934592'}
    - {name: BERTH_MEMORY_MB, value: '8192'}
    image: busybox
    imagePullPolicy: Always
    name: main
    resources:
      limits: {memory: 8Gi}
      requests: {cpu: '2', memory: 8Gi}
    terminationMessagePath: /dev/termination-log
    terminationMessagePolicy: File
    volumeMounts:
    - {mountPath: /var/run/secrets/kubernetes.io/serviceaccount, name: kube-api-access-mqxcd, readOnly: true}
  dnsPolicy: ClusterFirst
  enableServiceLinks: true
  nodeName: n2
  preemptionPolicy: PreemptLowerPriority
  priority: 0
  restartPolicy: Never
  schedulerName: berth
  securityContext: {}
  serviceAccount: default
  serviceAccountName: default
  terminationGracePeriodSeconds: 30
  tolerations:
  - {effect: NoExecute, key: node.kubernetes.io/not-ready, operator: Exists, tolerationSeconds: 300}
  - {effect: NoExecute, key: node.kubernetes.io/unreachable, operator: Exists, tolerationSeconds: 300}
  volumes:
  - name: kube-api-access-mqxcd
    projected:
      defaultMode: 420
      sources:
      - serviceAccountToken: {expirationSeconds: 3607, path: token}
      - configMap:
          items:
          - {key: ca.crt, path: ca.crt}
          name: kube-root-ca.crt
      - downwardAPI:
          items:
          - fieldRef: {apiVersion: v1, fieldPath: metadata.namespace}
            path: namespace
status:
  conditions:
  - {lastProbeTime: null, lastTransitionTime: '2027-01-04T05:43:58Z', status: 'True', type: Initialized}
  - {lastProbeTime: null, lastTransitionTime: '2027-01-04T05:43:58Z', status: 'True', type: Ready}
  - {lastProbeTime: null, lastTransitionTime: '2027-01-04T05:43:58Z', status: 'True', type: ContainersReady}
  - {lastProbeTime: null, lastTransitionTime: '2027-01-04T05:43:58Z', status: 'True', type: PodScheduled}
  containerStatuses:
  - image: busybox
    imageID: ''
    lastState: {}
    name: main
    ready: true
    restartCount: 0
    started: true
    state:
      running: {startedAt: '2027-01-04T05:43:58Z'}
  phase: Running
  qosClass: Burstable
  startTime: '2027-01-04T05:43:58Z'
---
apiVersion: v1
data: {holds: '[]', usage: '{"time":1799041448.335722,"users":{"admin":0.00017333488180788873}}'}
kind: ConfigMap
metadata: {creationTimestamp: '2027-01-04T05:44:08Z', name: berth, namespace: kube-system, resourceVersion: '310',
  uid: 2e0e071f-c7f9-4d8c-b3fc-abbadbb734c3}
