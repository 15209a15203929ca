# Submit these as the user `heavy`.
# It gets 63 cores, which count against the quota.
apiVersion: berth.dev/v1alpha1
kind: Job
metadata: {name: heavy-500g}
spec:
  reservations: {cpu: 1, memory: 500Gi}
  template:
    spec:
      containers: [{name: main, image: busybox, command: [sleep, "600"]}]
---
# It will get 16Gi, and be killed above that. For now the quota has only one core left.
apiVersion: berth.dev/v1alpha1
kind: Job
metadata: {name: heavy-next}
spec:
  reservations: {cpu: 2}
  template:
    spec:
      containers: [{name: main, image: busybox, command: [sleep, "600"]}]
