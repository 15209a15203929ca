# Three nodes. Use it with jobs.yaml.
apiVersion: v1
kind: Node
metadata: {name: n1}
status:
  capacity: {cpu: 8, memory: 32Gi}
---
apiVersion: v1
kind: Node
metadata: {name: n2}
status:
  capacity: {cpu: 8, memory: 32Gi}
---
apiVersion: v1
kind: Node
metadata: {name: n3}
status:
  capacity: {cpu: 16, memory: 64Gi}
