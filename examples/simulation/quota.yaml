# berth simulate cluster.yaml jobs.yaml --change quota.yaml
apiVersion: berth.dev/v1alpha1
kind: JobLimit
metadata: {name: sixteen-cores-each}
spec:
  per: user
  max: {cpu: 16}
