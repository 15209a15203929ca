# Anyone else gets what they ask for, so all three pods share a node.
apiVersion: berth.dev/v1alpha1
kind: Job
metadata: {name: app-500g}
spec:
  reservations: {cpu: 1, memory: 500Gi}
  template:
    spec:
      containers: [{name: main, image: busybox, command: [sleep, "600"]}]
---
apiVersion: berth.dev/v1alpha1
kind: Job
metadata: {name: app-cores}
spec:
  reservations: {cpu: 30, memory: 6Gi}
  array: 1-2
  template:
    spec:
      containers: [{name: main, image: busybox, command: [sleep, "600"]}]
