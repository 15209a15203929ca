#!/bin/sh
# Runs inside `berth sandbox`: applies each founding policy in turn, and shows where its jobs land.
set -eu
cd "$(dirname "$0")"

# Until the operator has placed or explained every job.
settle() {
    kubectl wait bjob --all --for=jsonpath='{.status.message}' --timeout=60s >/dev/null
}

begin() {
    printf '\n=== %s (examples/%s) ===\n\n' "$2" "$1"
    kubectl apply -f "$1/nodes.yaml" >/dev/null
    [ ! -e "$1/policy.yaml" ] || kubectl apply -f "$1/policy.yaml" >/dev/null
    kubectl wait nodes --all --for=condition=Ready >/dev/null
}

show() {
    settle
    kubectl get pods --selector berth.dev/job --output "custom-columns=JOB:.metadata.labels.berth\.dev/job,\
TASK:.metadata.labels.berth\.dev/index,NODE:.spec.nodeName,\
CPU:.spec.containers[0].resources.requests.cpu,MEMORY:.spec.containers[0].resources.requests.memory"
    for job in "$@"; do
        printf '\n$ berth why %s\n' "$job"
        berth why "$job"
    done
    kubectl delete bjob,daemonsets,nodepolicies,queues,joblimits,nodes --all --wait=false >/dev/null
    kubectl delete pods --all --force >/dev/null 2>&1
}

begin alone "Alone on a worker, as in Qube!"
kubectl rollout status daemonset/agent >/dev/null
kubectl apply -f alone/jobs.yaml >/dev/null
settle
kubectl apply -f alone/later.yaml >/dev/null
show next-render

begin special-machine "Keep the special machine free, as in HTCondor"
kubectl apply -f special-machine/jobs.yaml >/dev/null
show

begin dedicated-nodes "These jobs only there, and only these jobs"
kubectl apply -f dedicated-nodes/jobs.yaml >/dev/null 2>&1
show slip

begin memory-per-core "Memory per core, as in Grid Engine"
kubectl apply -f memory-per-core/heavy-jobs.yaml --as heavy --as-group system:masters
kubectl apply -f memory-per-core/jobs.yaml >/dev/null
show heavy-next

begin node-types "Node types in order, as in Maui"
kubectl apply -f node-types/jobs.yaml >/dev/null
show

printf '\nFor a sandbox that stays up: .venv/bin/berth sandbox\n'
