#!/bin/sh
# Installs Berth outside the checkout, from a built wheel and from a git URL, and runs the sandbox from each.
# The git URL gives what is committed.
set -eu
root=$(cd "$(dirname "$0")/../.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
trap 'exit 130' INT TERM
cd "$work"

pip() { "$root/.venv/bin/python" -m pip --python venv/bin/python --quiet "$@"; }

check() {
    echo "== $1"
    pip install --no-compile --constraint "$root/constraints.txt" "$1"
    venv/bin/berth sandbox --no-operator -- kubectl get bjob
    pip uninstall --yes berth
}

"$root/.venv/bin/python" -m venv --without-pip venv
"$root/.venv/bin/python" -m build --outdir dist "$root" >build.log 2>&1 || { cat build.log; exit 1; }
check "$(ls dist/*.whl)[sandbox]"
check "git+file://$root" # the extra's libraries stay from the wheel
