# Simulated nodes, for `berth sandbox` and `berth simulate` only.
apiVersion: v1
kind: Node
metadata: {name: big-1}
status: {capacity: {cpu: "64", memory: 512Gi}}
---
apiVersion: v1
kind: Node
metadata: {name: big-2}
status: {capacity: {cpu: "64", memory: 512Gi}}
