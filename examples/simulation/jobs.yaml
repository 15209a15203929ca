# A sweep fills the cluster. A whole-node job and a gang still start, and one job never can.
---
apiVersion: berth.dev/v1alpha1
kind: Job
metadata:
  name: sweep
  annotations: {berth.dev/sim-submit: 0s, berth.dev/sim-runtime: 50m}
spec:
  user: alice
  array: 1-12
  reservations: {cpu: 4, memory: 8Gi}
  walltime: 1h
  template: {spec: {containers: [{name: main, image: busybox}]}}
---
apiVersion: berth.dev/v1alpha1
kind: Job
metadata:
  name: whole-node
  annotations: {berth.dev/sim-submit: 5m, berth.dev/sim-runtime: 40m}
spec:
  user: bob
  exclusive: true
  walltime: 45m
  template: {spec: {containers: [{name: main, image: busybox}]}}
---
apiVersion: berth.dev/v1alpha1
kind: Job
metadata:
  name: mpi
  annotations: {berth.dev/sim-submit: 10m, berth.dev/sim-runtime: 90m}
spec:
  user: carol
  nodes: 2
  reservations: {cpu: 6, memory: 16Gi}
  walltime: 2h
  template: {spec: {containers: [{name: main, image: busybox}]}}
---
apiVersion: berth.dev/v1alpha1
kind: Job
metadata:
  name: quick
  annotations: {berth.dev/sim-submit: 15m, berth.dev/sim-runtime: 4m}
spec:
  user: dave
  reservations: {cpu: 2}
  walltime: 5m
  template: {spec: {containers: [{name: main, image: busybox}]}}
---
apiVersion: berth.dev/v1alpha1
kind: Job
metadata:
  name: too-large
  annotations: {berth.dev/sim-submit: 20m, berth.dev/sim-runtime: 1h}
spec:
  user: dave
  reservations: {memory: 100Gi}
  template: {spec: {containers: [{name: main, image: busybox}]}}
