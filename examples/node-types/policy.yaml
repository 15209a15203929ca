# type1 has 2 cores and fast disks, type2 has 2 cores, and type3 has 4.
apiVersion: berth.dev/v1alpha1
kind: Queue
metadata: {name: default}
spec:
  routes: [{when: MY.Nodes == 1, to: single}, {to: parallel}]
---
apiVersion: berth.dev/v1alpha1
kind: Queue
metadata: {name: single}
spec:
  prefer: ['TARGET.type == "type2"', 'TARGET.type == "type3"']   # type1 comes last
---
apiVersion: berth.dev/v1alpha1
kind: Queue
metadata: {name: parallel}
spec:
  requirements: TARGET.type != "type1"
  prefer: ['TARGET.type == "type2"', 'TARGET.type == "type3"']
---
apiVersion: berth.dev/v1alpha1
kind: Queue
metadata: {name: serial-io}
spec:
  requirements: TARGET.type == "type1"
