#!/bin/sh
# berth-rsh HOST COMMAND...: like rsh, for the nodes of this job.
berth_rank=0
for berth_peer in $(echo "$BERTH_HOSTS" | tr , ' '); do
    case $1 in "$berth_peer" | "${berth_peer%%.*}") break ;; esac
    berth_rank=$((berth_rank + 1))
done
if [ "$berth_rank" -ge "$BERTH_NODES" ]; then
    echo "berth-rsh: $1 is not one of this job's hosts" >&2
    exit 255
fi
shift
[ "$berth_rank" != "$BERTH_RANK" ] || exec /bin/sh -c "$*"
if [ -z "$BERTH_SPOOL" ]; then
    echo "berth-rsh: the other nodes can be reached only through a writable shared volume" >&2
    exit 255
fi
berth_step=$(mktemp -d "$BERTH_SPOOL/for.$berth_rank.XXXXXX") || exit 255
(
    unset BERTH_RANK HOSTNAME TMPDIR TMP CUDA_VISIBLE_DEVICES NVIDIA_VISIBLE_DEVICES
    export BERTH_STEP_FOLDER="$PWD" BERTH_STEP="$*"
    export -p
    echo 'cd "$BERTH_STEP_FOLDER" && eval "$BERTH_STEP"'
) >"$berth_step/command"
touch "$berth_step/out" "$berth_step/err" "$berth_step/ready"
# Each look opens the file anew, which is what makes NFS show its latest content.
berth_relay() {
    berth_size=$(($(wc -c <"$berth_step/$1")))
    [ "$berth_size" = "$2" ] || tail -c "+$(($2 + 1))" "$berth_step/$1" | head -c "$((berth_size - $2))"
}
berth_out=0 berth_err=0 berth_status=
until [ -n "$berth_status" ]; do
    sleep 0.2 2>/dev/null || sleep 1
    [ -d "$berth_step" ] || exit 255
    berth_status=$(cat "$berth_step/status" 2>/dev/null)
    berth_relay out "$berth_out"
    berth_out=$berth_size
    berth_relay err "$berth_err" >&2
    berth_err=$berth_size
done
rm -rf "$berth_step"
exit "$berth_status"
