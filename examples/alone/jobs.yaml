# Qube!'s way: wait for an idle worker with more than one core, and take all of it.
apiVersion: berth.dev/v1alpha1
kind: Job
metadata: {name: render}
spec:
  requirements: (host.processors.used eq 0) and (host.processors.total gt 1)
  reservations: {cpu: "1+"}
  template:
    spec:
      containers: [{name: main, image: busybox, command: [sleep, "600"]}]
---
# The short way: any empty node that fits.
apiVersion: berth.dev/v1alpha1
kind: Job
metadata: {name: whole-node}
spec:
  exclusive: true
  reservations: {cpu: 2}
  template:
    spec:
      containers: [{name: main, image: busybox, command: [sleep, "600"]}]
---
# Ordinary tasks share the other nodes.
apiVersion: berth.dev/v1alpha1
kind: Job
metadata: {name: shared}
spec:
  array: 1-7
  template:
    spec:
      containers: [{name: main, image: busybox, command: [sleep, "600"]}]
