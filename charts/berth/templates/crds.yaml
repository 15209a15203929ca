{{- if .Values.crds.install }}
# Written by `make generate`; do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: jobs.berth.dev
  annotations:
    helm.sh/resource-policy: keep
spec:
  group: berth.dev
  scope: Namespaced
  names:
    kind: Job
    plural: jobs
    singular: job
    categories:
    - berth
    shortNames:
    - bjob
    - bjobs
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: State
      type: string
      jsonPath: .status.state
    - name: Reason
      type: string
      jsonPath: .status.reason
    - name: Queue
      type: string
      jsonPath: .status.queue
    - name: Node
      type: string
      jsonPath: .status.nodes[0]
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    - name: User
      type: string
      jsonPath: .spec.user
      priority: 1
    - name: Estimate
      type: string
      jsonPath: .status.estimatedStart
      priority: 1
    - name: Message
      type: string
      jsonPath: .status.message
      priority: 1
    schema:
      openAPIV3Schema:
        type: object
        description: What to run, what it needs, and how to choose its nodes.
        properties:
          spec:
            type: object
            required:
            - template
            description: What to run, what it needs, and how to choose its nodes.
            properties:
              template:
                type: object
                description: A pod template. The grant goes to its first container.
                x-kubernetes-preserve-unknown-fields: true
                x-kubernetes-map-type: atomic
              requirements:
                x-kubernetes-preserve-unknown-fields: true
                description: An expression that a node must make true. The job is MY and the node is TARGET.
              rank:
                x-kubernetes-preserve-unknown-fields: true
                description: An expression that orders the nodes; higher is better. Anything but a number counts
                  as 0.
              attributes:
                type: object
                description: Booleans, numbers, strings and lists for expressions to read. Built-in names are refused.
                x-kubernetes-preserve-unknown-fields: true
              reservations:
                type: object
                description: 'Amounts for each pod: cpu (4, 500m, 2+, 2-8 or all), memory (8Gi or all), and any
                  node resource, consumable or counter. What is absent comes from the template, then the queue,
                  then one core.'
                additionalProperties:
                  x-kubernetes-preserve-unknown-fields: true
              exclusive:
                type: boolean
                description: Run alone on the node, with all of its cores.
              queue:
                type: string
                description: The queue to submit to.
              walltime:
                x-kubernetes-preserve-unknown-fields: true
                description: How long an attempt may run, such as 1h30m. It then gets SIGTERM, and SIGKILL after
                  the template's grace period.
              nodes:
                type: integer
                description: 'Makes a gang: one pod on each of this many nodes, all or none.'
              array:
                x-kubernetes-preserve-unknown-fields: true
                description: One task for each index, such as 1-1000:2,2000.
              maxParallel:
                type: integer
                description: The most tasks that run at once.
              after:
                type: array
                description: Jobs that must end first.
                items:
                  type: object
                  required:
                  - job
                  properties:
                    job:
                      type: string
                      description: The name of a Job in the same namespace.
                    state:
                      type: string
                      enum:
                      - Succeeded
                      - Failed
                      - Finished
                      description: How that job must end. Finished is any end.
              retries:
                type: integer
                description: How often a task is tried again after its own failure.
              rerunnable:
                type: boolean
                description: Whether a task that loses its node or is evicted is queued again. If not, it fails.
              memoryGrowth:
                type: number
                description: Multiplies the memory of a retry that follows an out-of-memory kill.
              priority:
                type: integer
                description: Orders this user's own jobs; higher goes first.
              suspend:
                type: boolean
                description: Start no more tasks. Running ones go on.
              cancel:
                type: boolean
                description: Stop every task and keep the record.
              ttlSecondsAfterFinished:
                type: integer
                description: Delete the Job and its pods this long after it ends.
              user:
                type: string
                description: The submitter, stamped at admission. Without one the user is namespace:<name>.
              groups:
                type: array
                description: The submitter's groups, stamped at admission.
                items:
                  type: string
          status:
            type: object
            description: Where the job stands, and why.
            properties:
              state:
                type: string
                enum:
                - Waiting
                - Running
                - Suspended
                - Succeeded
                - Failed
                - Cancelled
                description: Waiting, Running, Suspended, Succeeded, Failed or Cancelled.
              reason:
                type: string
                enum:
                - Resources
                - Unsatisfiable
                - Limit
                - Dependency
                - Reservation
                - Ambiguous
                - Invalid
                - Unsupported
                - Rejected
                - DependencyFailed
                - WalltimeExceeded
                - OutOfMemory
                - TaskFailed
                description: Why the job waits, or why it failed.
              message:
                type: string
                description: The same, in a sentence.
              observedGeneration:
                type: integer
                description: The generation of the spec that this describes.
              queue:
                type: string
                description: The queue after routing.
              estimatedStart:
                type: string
                description: When the nodes held for this job should be free.
              diagnosis:
                type: object
                required:
                - reason
                - verdict
                description: Why tasks wait, in detail.
                properties:
                  reason:
                    type: string
                    enum:
                    - Resources
                    - Unsatisfiable
                    - Limit
                    - Dependency
                    - Reservation
                    - Ambiguous
                    - Invalid
                    - Unsupported
                    - Rejected
                    - DependencyFailed
                    - WalltimeExceeded
                    - OutOfMemory
                    - TaskFailed
                    description: The kind of wait.
                  verdict:
                    type: string
                    description: Why the job waits, in a sentence.
                  nodes:
                    type: object
                    required:
                    - total
                    - jobRefuses
                    - nodeRefuses
                    - tooSmall
                    - full
                    - held
                    - available
                    description: Every node, counted once.
                    properties:
                      total:
                        type: integer
                        description: All nodes. The other counts add up to this.
                      jobRefuses:
                        type: integer
                        description: Nodes that the job's requirements, its queue or its template rule out.
                      nodeRefuses:
                        type: integer
                        description: Nodes whose start policy, taints or state rule the job out.
                      tooSmall:
                        type: integer
                        description: Nodes that could not take the job even when empty.
                      overLimit:
                        type: integer
                        description: Nodes that the job would take whole, at a charge above one of its limits.
                      full:
                        type: integer
                        description: Nodes with no room now.
                      held:
                        type: integer
                        description: Nodes with room that is held for another job or kept by a node reservation.
                      available:
                        type: integer
                        description: Nodes that could take a pod now.
                  clauses:
                    type: array
                    description: The job's side of the match.
                    items:
                      type: object
                      required:
                      - text
                      - source
                      - matches
                      - remaining
                      properties:
                        text:
                          type: string
                          description: The clause as written.
                        source:
                          type: string
                          description: 'Where it comes from: the job, its template or its queue.'
                        matches:
                          type: integer
                          description: Nodes that it accepts.
                        remaining:
                          type: integer
                          description: Nodes that it and every clause above it accept.
                        errors:
                          type: integer
                          description: Nodes on which it is an error.
                        values:
                          type: array
                          description: The values that it reads.
                          items:
                            type: string
                  refusals:
                    type: array
                    description: The nodes' side of the match.
                    items:
                      type: object
                      required:
                      - text
                      - nodes
                      properties:
                        text:
                          type: string
                          description: A policy, taint or state by which nodes refuse the job.
                        nodes:
                          type: integer
                          description: How many do.
                  shortfall:
                    type: array
                    description: Resources that no matching node has enough of.
                    items:
                      type: object
                      required:
                      - resource
                      - needs
                      - best
                      properties:
                        resource:
                          type: string
                          description: The resource that is short.
                        needs:
                          type: string
                          description: What one pod needs.
                        best:
                          type: string
                          description: The most that a matching node offers.
                  unknownAttributes:
                    type: array
                    description: Likely misspellings.
                    items:
                      type: object
                      required:
                      - name
                      properties:
                        name:
                          type: string
                          description: An attribute that the job reads and no node has.
                        nearest:
                          type: string
                          description: The closest one that some node has.
                  limit:
                    type: string
                    description: The JobLimit in the way.
                  suggestion:
                    type: string
                    description: The smallest change found that would start the job now.
              conditions:
                type: array
                description: Scheduled, Complete and Failed.
                items:
                  type: object
                  required:
                  - type
                  - status
                  - reason
                  - lastTransitionTime
                  properties:
                    type:
                      type: string
                      description: What the condition is about.
                    status:
                      type: string
                      enum:
                      - 'True'
                      - 'False'
                      description: Whether it holds.
                    reason:
                      type: string
                      description: Why, in one word.
                    message:
                      type: string
                      description: Why, in a sentence.
                    lastTransitionTime:
                      type: string
                      description: When the status last changed.
                    observedGeneration:
                      type: integer
                      description: The generation of the spec that this describes.
              tasks:
                type: object
                required:
                - total
                - running
                - succeeded
                - failed
                description: Tasks by state. The rest wait.
                properties:
                  total:
                    type: integer
                    description: Tasks in the job.
                  running:
                    type: integer
                    description: Tasks that are placed and have not ended.
                  succeeded:
                    type: integer
                    description: Tasks that succeeded.
                  failed:
                    type: integer
                    description: Tasks that failed for good.
              nodes:
                type: array
                description: The nodes of the latest attempt; the first 100.
                items:
                  type: string
              granted:
                type: object
                description: What each pod of the latest attempt was granted.
                additionalProperties:
                  type: string
              choice:
                type: object
                required:
                - node
                - candidates
                description: Why the first task got its node.
                properties:
                  node:
                    type: string
                    description: The best node.
                  candidates:
                    type: integer
                    description: How many nodes could have taken the pod.
                  runnerUp:
                    type: string
                    description: The next best node.
                  keys:
                    type: array
                    description: The keys in the order compared, ending with the one that decided.
                    items:
                      type: object
                      required:
                      - name
                      - chosen
                      - runnerUp
                      properties:
                        name:
                          type: string
                          description: A key by which nodes are compared.
                        chosen:
                          type: string
                          description: Its value on the chosen node.
                        runnerUp:
                          type: string
                          description: Its value on the next best node.
              startTime:
                type: string
                description: When the first task was placed.
              lastStartTime:
                type: string
                description: When the latest task was placed.
              completionTime:
                type: string
                description: When the job ended.
              array:
                type: string
                description: The array that the indexes below belong to.
              finishedIndexes:
                type: string
                description: Tasks that will not run again, whether they succeeded or failed.
              failedIndexes:
                type: string
                description: Tasks that failed for good; the first 1,000 ranges.
              retrying:
                type: array
                description: The history of tasks that are to be tried again.
                items:
                  type: object
                  required:
                  - indexes
                  - attempts
                  properties:
                    indexes:
                      type: string
                      description: Unfinished tasks that share this history.
                    attempts:
                      type: integer
                      description: Attempts that have ended.
                    failures:
                      type: integer
                      description: Those that spent a retry.
                    requeues:
                      type: integer
                      description: Those lost to the infrastructure.
                    memoryKills:
                      type: integer
                      description: Those killed for their memory.
                    avoid:
                      type: array
                      description: Nodes on which they failed.
                      items:
                        type: string
              failure:
                type: object
                required:
                - reason
                - message
                description: The first task that failed for good.
                properties:
                  reason:
                    type: string
                    enum:
                    - Resources
                    - Unsatisfiable
                    - Limit
                    - Dependency
                    - Reservation
                    - Ambiguous
                    - Invalid
                    - Unsupported
                    - Rejected
                    - DependencyFailed
                    - WalltimeExceeded
                    - OutOfMemory
                    - TaskFailed
                    description: How the task failed.
                  message:
                    type: string
                    description: The task, and what happened to it.
                  exitCode:
                    type: integer
                    description: Its exit status.
              disruption:
                type: string
                description: The latest attempt that was lost through no fault of the job's.
              dependencies:
                type: object
                description: How the jobs in `after` ended, kept in case they are deleted.
                additionalProperties:
                  type: string
                  enum:
                  - Waiting
                  - Running
                  - Suspended
                  - Succeeded
                  - Failed
                  - Cancelled
            x-kubernetes-map-type: atomic
        required:
        - spec
---
# Written by `make generate`; do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: nodepolicies.berth.dev
  annotations:
    helm.sh/resource-policy: keep
spec:
  group: berth.dev
  scope: Cluster
  names:
    kind: NodePolicy
    plural: nodepolicies
    singular: nodepolicy
    categories:
    - berth
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: Ready
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].status
    - name: Start
      type: string
      jsonPath: .spec.start
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    - name: Problem
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].message
      priority: 1
    schema:
      openAPIV3Schema:
        type: object
        description: The node's side of a match. Where several policies select a node, starts are ANDed and ranks
          summed.
        properties:
          spec:
            type: object
            description: The node's side of a match. Where several policies select a node, starts are ANDed and
              ranks summed.
            properties:
              nodeSelector:
                type: object
                description: The nodes that this applies to. It may not be empty.
                properties:
                  matchLabels:
                    type: object
                    description: Labels that a node must have.
                    additionalProperties:
                      type: string
                  matchExpressions:
                    type: array
                    description: Further conditions on its labels.
                    items:
                      type: object
                      required:
                      - key
                      - operator
                      properties:
                        key:
                          type: string
                          description: The label's key.
                        operator:
                          type: string
                          enum:
                          - In
                          - NotIn
                          - Exists
                          - DoesNotExist
                          description: How to compare it.
                        values:
                          type: array
                          description: The values for In and NotIn.
                          items:
                            type: string
              allNodes:
                type: boolean
                description: Apply to every node, in place of a selector.
              attributes:
                type: object
                description: Values for expressions to read. They win over labels, and lose to built-in names.
                x-kubernetes-preserve-unknown-fields: true
              start:
                x-kubernetes-preserve-unknown-fields: true
                description: Only jobs that make this true start here. The node is MY and the job is TARGET.
              rank:
                x-kubernetes-preserve-unknown-fields: true
                description: How much the node wants a job; higher is better.
              consumables:
                type: object
                description: Resources that each node has, for jobs to reserve.
                additionalProperties:
                  x-kubernetes-preserve-unknown-fields: true
              dedicated:
                type: boolean
                description: Taint the nodes, to keep other schedulers' pods off too.
          status:
            type: object
            description: Whether Berth can use this object.
            properties:
              conditions:
                type: array
                description: Ready is False, with the field and the cause, for an object that is invalid.
                items:
                  type: object
                  required:
                  - type
                  - status
                  - reason
                  - lastTransitionTime
                  properties:
                    type:
                      type: string
                      description: What the condition is about.
                    status:
                      type: string
                      enum:
                      - 'True'
                      - 'False'
                      description: Whether it holds.
                    reason:
                      type: string
                      description: Why, in one word.
                    message:
                      type: string
                      description: Why, in a sentence.
                    lastTransitionTime:
                      type: string
                      description: When the status last changed.
                    observedGeneration:
                      type: integer
                      description: The generation of the spec that this describes.
            x-kubernetes-map-type: atomic
---
# Written by `make generate`; do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: queues.berth.dev
  annotations:
    helm.sh/resource-policy: keep
spec:
  group: berth.dev
  scope: Cluster
  names:
    kind: Queue
    plural: queues
    singular: queue
    categories:
    - berth
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: Ready
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].status
    - name: Priority
      type: string
      jsonPath: .spec.priority
    - name: Max-Walltime
      type: string
      jsonPath: .spec.maxWalltime
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    - name: Problem
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].message
      priority: 1
    schema:
      openAPIV3Schema:
        type: object
        description: A class of jobs, with its nodes and defaults. In its expressions the job is MY.
        properties:
          spec:
            type: object
            description: A class of jobs, with its nodes and defaults. In its expressions the job is MY.
            properties:
              accepts:
                x-kubernetes-preserve-unknown-fields: true
                description: Jobs that do not make this true are rejected.
              routes:
                type: array
                description: Send jobs on to other queues. The first match wins; a job that matches none stays here.
                items:
                  type: object
                  required:
                  - to
                  properties:
                    when:
                      x-kubernetes-preserve-unknown-fields: true
                      description: The jobs that take this route. Absent means all.
                    to:
                      type: string
                      description: The queue that they go to.
              requirements:
                x-kubernetes-preserve-unknown-fields: true
                description: An expression that a node must make true for every job in the queue.
              prefer:
                type: array
                description: Strict tiers of nodes, best first. Other nodes come last.
                items:
                  x-kubernetes-preserve-unknown-fields: true
              defaults:
                type: object
                description: What a job gets when it does not say.
                properties:
                  walltime:
                    x-kubernetes-preserve-unknown-fields: true
                    description: For jobs that give none.
                  reservations:
                    type: object
                    description: For resources that neither the job nor its template names.
                    additionalProperties:
                      x-kubernetes-preserve-unknown-fields: true
              maxWalltime:
                x-kubernetes-preserve-unknown-fields: true
                description: Longer jobs are rejected. It is also the walltime of a job that has no other.
              priority:
                type: integer
                description: A higher queue is served first.
              preemptible:
                type: boolean
                description: Whether a higher queue may evict this one's jobs.
          status:
            type: object
            description: Whether Berth can use this object.
            properties:
              conditions:
                type: array
                description: Ready is False, with the field and the cause, for an object that is invalid.
                items:
                  type: object
                  required:
                  - type
                  - status
                  - reason
                  - lastTransitionTime
                  properties:
                    type:
                      type: string
                      description: What the condition is about.
                    status:
                      type: string
                      enum:
                      - 'True'
                      - 'False'
                      description: Whether it holds.
                    reason:
                      type: string
                      description: Why, in one word.
                    message:
                      type: string
                      description: Why, in a sentence.
                    lastTransitionTime:
                      type: string
                      description: When the status last changed.
                    observedGeneration:
                      type: integer
                      description: The generation of the spec that this describes.
            x-kubernetes-map-type: atomic
---
# Written by `make generate`; do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: joblimits.berth.dev
  annotations:
    helm.sh/resource-policy: keep
spec:
  group: berth.dev
  scope: Cluster
  names:
    kind: JobLimit
    plural: joblimits
    singular: joblimit
    categories:
    - berth
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: Ready
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].status
    - name: Per
      type: string
      jsonPath: .spec.per
    - name: When
      type: string
      jsonPath: .spec.when
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    - name: Problem
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].message
      priority: 1
    schema:
      openAPIV3Schema:
        type: object
        description: Caps, ratios and shares. Every JobLimit whose `when` holds applies.
        properties:
          spec:
            type: object
            description: Caps, ratios and shares. Every JobLimit whose `when` holds applies.
            properties:
              when:
                x-kubernetes-preserve-unknown-fields: true
                description: The jobs that this applies to, with the job as MY. Undefined does not apply; an error
                  does.
              memoryPerCore:
                type: object
                description: Ties memory to cores, and makes it a limit that the kernel enforces.
                properties:
                  max:
                    x-kubernetes-preserve-unknown-fields: true
                    description: The most memory that a pod may have for each of its cores.
                  default:
                    x-kubernetes-preserve-unknown-fields: true
                    description: The memory for each core of a job that asks for none. Absent means the same as
                      max.
                  onExcess:
                    type: string
                    enum:
                    - AddCores
                    - Reject
                    description: Give a job above the ratio whole cores until it holds, or reject the job.
              per:
                type: string
                enum:
                - user
                - namespace
                - queue
                - cluster
                description: Whose jobs are added up for `max`.
              max:
                type: object
                description: 'The most that running jobs may hold: any resource, or tasks.'
                additionalProperties:
                  x-kubernetes-preserve-unknown-fields: true
              counters:
                type: object
                description: Cluster-wide resources that live on no node, such as licences. `when` and `per` do
                  not narrow them.
                additionalProperties:
                  x-kubernetes-preserve-unknown-fields: true
              share:
                type: number
                description: The fair-share weight of the users that it matches. The default is 1; of several, the
                  least counts.
          status:
            type: object
            description: Whether Berth can use this object.
            properties:
              conditions:
                type: array
                description: Ready is False, with the field and the cause, for an object that is invalid.
                items:
                  type: object
                  required:
                  - type
                  - status
                  - reason
                  - lastTransitionTime
                  properties:
                    type:
                      type: string
                      description: What the condition is about.
                    status:
                      type: string
                      enum:
                      - 'True'
                      - 'False'
                      description: Whether it holds.
                    reason:
                      type: string
                      description: Why, in one word.
                    message:
                      type: string
                      description: Why, in a sentence.
                    lastTransitionTime:
                      type: string
                      description: When the status last changed.
                    observedGeneration:
                      type: integer
                      description: The generation of the spec that this describes.
            x-kubernetes-map-type: atomic
---
# Written by `make generate`; do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: nodereservations.berth.dev
  annotations:
    helm.sh/resource-policy: keep
spec:
  group: berth.dev
  scope: Cluster
  names:
    kind: NodeReservation
    plural: nodereservations
    singular: nodereservation
    categories:
    - berth
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: Ready
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].status
    - name: Start
      type: string
      jsonPath: .spec.startTime
    - name: Schedule
      type: string
      jsonPath: .spec.schedule
    - name: Duration
      type: string
      jsonPath: .spec.duration
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    - name: Problem
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].message
      priority: 1
    schema:
      openAPIV3Schema:
        type: object
        description: 'Keeps nodes for certain jobs: always, once, or on a schedule.'
        properties:
          spec:
            type: object
            description: 'Keeps nodes for certain jobs: always, once, or on a schedule.'
            properties:
              nodeSelector:
                type: object
                description: The nodes that this applies to. It may not be empty.
                properties:
                  matchLabels:
                    type: object
                    description: Labels that a node must have.
                    additionalProperties:
                      type: string
                  matchExpressions:
                    type: array
                    description: Further conditions on its labels.
                    items:
                      type: object
                      required:
                      - key
                      - operator
                      properties:
                        key:
                          type: string
                          description: The label's key.
                        operator:
                          type: string
                          enum:
                          - In
                          - NotIn
                          - Exists
                          - DoesNotExist
                          description: How to compare it.
                        values:
                          type: array
                          description: The values for In and NotIn.
                          items:
                            type: string
              allNodes:
                type: boolean
                description: Apply to every node, in place of a selector.
              startTime:
                type: string
                description: When it opens, such as 2030-01-01T08:00:00Z.
              schedule:
                type: string
                description: When it opens, as a cron line. With neither this nor startTime it always stands.
              timeZone:
                type: string
                description: The IANA time zone of the schedule.
              duration:
                x-kubernetes-preserve-unknown-fields: true
                description: How long it stays open. Absent with startTime means until it is deleted.
              allows:
                x-kubernetes-preserve-unknown-fields: true
                description: The jobs that may use the nodes, with the job as MY. Absent allows nothing.
          status:
            type: object
            description: Whether Berth can use this object.
            properties:
              conditions:
                type: array
                description: Ready is False, with the field and the cause, for an object that is invalid.
                items:
                  type: object
                  required:
                  - type
                  - status
                  - reason
                  - lastTransitionTime
                  properties:
                    type:
                      type: string
                      description: What the condition is about.
                    status:
                      type: string
                      enum:
                      - 'True'
                      - 'False'
                      description: Whether it holds.
                    reason:
                      type: string
                      description: Why, in one word.
                    message:
                      type: string
                      description: Why, in a sentence.
                    lastTransitionTime:
                      type: string
                      description: When the status last changed.
                    observedGeneration:
                      type: integer
                      description: The generation of the spec that this describes.
            x-kubernetes-map-type: atomic
{{- end }}
