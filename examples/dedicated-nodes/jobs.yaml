apiVersion: berth.dev/v1alpha1
kind: Job
metadata: {name: des}
spec:
  attributes: {IsDESJob: true}
  requirements: TARGET.IsDESNode =?= true
  template:
    spec:
      containers: [{name: main, image: busybox, command: [sleep, "600"]}]
---
# The fifth task waits, though the DES node has room.
apiVersion: berth.dev/v1alpha1
kind: Job
metadata: {name: other}
spec:
  array: 1-5
  template:
    spec:
      containers: [{name: main, image: busybox, command: [sleep, "600"]}]
---
# The bare name would read the job's own attribute, and so match any node. Berth says so instead.
apiVersion: berth.dev/v1alpha1
kind: Job
metadata: {name: slip}
spec:
  attributes: {IsDESJob: true, IsDESNode: true}
  requirements: IsDESNode =?= True
  template:
    spec:
      containers: [{name: main, image: busybox, command: [sleep, "600"]}]
