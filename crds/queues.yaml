# Written by `make generate`; do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: queues.berth.dev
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
