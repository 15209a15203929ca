# kind create cluster --config kind-config.yaml
# The workers carry the labels that the policies in examples/ select.
kind: Cluster
apiVersion: kind.x-k8s.io/v1alpha4
name: berth
nodes:
  - role: control-plane
  - role: worker
    labels: {type: type1, owner: des}
  - role: worker
    labels: {type: type2, software: special}
  - role: worker
    labels: {type: type3}
