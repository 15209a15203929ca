# No node that is large enough is empty now, so this waits.
apiVersion: berth.dev/v1alpha1
kind: Job
metadata: {name: next-render}
spec:
  exclusive: true
  reservations: {cpu: 2}
  template:
    spec:
      containers: [{name: main, image: busybox, command: [sleep, "600"]}]
