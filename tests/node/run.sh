#!/bin/sh
# `make test-node`: the image and the chart on a real kubelet. Arguments go to pytest.
# Exits with 77 if this machine cannot run it.
set -eu
cd "$(dirname "$0")/../.."

cannot() {
    printf '\n%s\n' "################ THE NODE TESTS DID NOT RUN ################" "$1" \
        "The image and the chart have not been tried on a kubelet." >&2
    exit 77
}

has_tools() {
    for tool in buildah busybox containerd ctr ip mmdebstrap runc /usr/lib/cni/bridge; do
        command -v "$tool" >/dev/null || return 1
    done
}

# Whatever the kubelet mounts, listens on or starts lives in these namespaces, and ends with them.
isolated() {
    unshare --net --mount --pid --uts --fork --kill-child --mount-proc "$@"
}

[ "$(id -u)" = 0 ] || cannot "They need root."
isolated true 2>/dev/null || cannot "This machine does not allow new namespaces."
has_tools || cannot "They need: apt-get install $(xargs <tests/node/packages.txt)"

BERTH_NODE_FOLDER=$(mktemp -d)
export BERTH_NODE_FOLDER
trap 'rm -rf "$BERTH_NODE_FOLDER"' EXIT
trap 'exit 130' INT TERM

# Fetched now, since the namespaces have no way out.
.venv/bin/python -c 'from berth.sandbox import programs; [programs.path(name) for name in ("etcd", "kubelet", "kubectl", "helm")]'
unshare --mount sh tests/node/build-images.sh "$BERTH_NODE_FOLDER"
# The shell stays as process 1, to reap the orphans of containerd's shims.
isolated sh -c '.venv/bin/pytest --exitfirst --verbose --durations=0 tests/node/on_a_kubelet.py "$@"; exit $?' sh "$@"
