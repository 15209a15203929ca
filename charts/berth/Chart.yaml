apiVersion: v2
name: berth
description: A Kubernetes scheduler with the placement control of an HPC batch system
type: application
version: 0.1.0
appVersion: "0.1.0"
kubeVersion: ">=1.30.0-0"
