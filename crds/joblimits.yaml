# Written by `make generate`; do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: joblimits.berth.dev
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
