apiVersion: berth.dev/v1alpha1
kind: JobLimit
metadata: {name: heavy}
spec:
  when: MY.User == "heavy"
  memoryPerCore: {max: 8Gi, default: 8Gi, onExcess: AddCores}
  per: user
  max: {cpu: 64}
