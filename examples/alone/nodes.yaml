# Simulated nodes, for `berth sandbox` and `berth simulate` only.
apiVersion: v1
kind: Node
metadata: {name: cores-1}
status: {capacity: {cpu: "1", memory: 4Gi}}
---
apiVersion: v1
kind: Node
metadata: {name: cores-2}
status: {capacity: {cpu: "2", memory: 8Gi}}
---
apiVersion: v1
kind: Node
metadata: {name: cores-4}
status: {capacity: {cpu: "4", memory: 16Gi}}
---
apiVersion: v1
kind: Node
metadata: {name: cores-8}
status: {capacity: {cpu: "8", memory: 32Gi}}
---
# Daemons take room, but a node with only those counts as empty.
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: agent}
spec:
  selector: {matchLabels: {app: agent}}
  template:
    metadata: {labels: {app: agent}}
    spec:
      containers: [{name: main, image: busybox, command: [sleep, "86400"], resources: {requests: {cpu: 100m}}}]
