apiVersion: berth.dev/v1alpha1
kind: Job
metadata: {name: io}
spec:
  queue: serial-io
  template:
    spec:
      containers: [{name: main, image: busybox, command: [sleep, "600"]}]
---
# Only type3 has the cores.
apiVersion: berth.dev/v1alpha1
kind: Job
metadata: {name: wide}
spec:
  reservations: {cpu: 4}
  template:
    spec:
      containers: [{name: main, image: busybox, command: [sleep, "600"]}]
---
# A gang fills type2, then type3, and never uses type1.
apiVersion: berth.dev/v1alpha1
kind: Job
metadata: {name: mpi}
spec:
  nodes: 3
  template:
    spec:
      containers: [{name: main, image: busybox, command: [sleep, "600"]}]
---
# These fill what is left of type2, then type3, and only then type1.
apiVersion: berth.dev/v1alpha1
kind: Job
metadata: {name: small}
spec:
  array: 1-6
  template:
    spec:
      containers: [{name: main, image: busybox, command: [sleep, "600"]}]
