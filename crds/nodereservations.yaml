# Written by `make generate`; do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: nodereservations.berth.dev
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
