# These never mention the software, and keep off its machine while others have room.
apiVersion: berth.dev/v1alpha1
kind: Job
metadata: {name: ordinary}
spec:
  rank: TARGET.Rank
  array: 1-3
  template:
    spec:
      containers: [{name: main, image: busybox, command: [sleep, "600"]}]
---
apiVersion: berth.dev/v1alpha1
kind: Job
metadata: {name: needs-special}
spec:
  attributes: {NeedsSpecialSoft: true}
  requirements: TARGET.HasSpecialSoft
  template:
    spec:
      containers: [{name: main, image: busybox, command: [sleep, "600"]}]
