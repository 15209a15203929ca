#!/bin/sh
# Slurm's srun, as far as batch scripts use it: a copy of a command for each task, on the job's nodes.
berth_fail() {
    echo "srun: $1" >&2
    exit 1
}
berth_tasks= berth_nodes= berth_each=
while [ $# -gt 0 ]; do
    berth_option=$1
    case $1 in -*) shift ;; *) break ;; esac
    case $berth_option in
        -n | -N | -c | -J | --ntasks | --nodes | --ntasks-per-node | --cpus-per-task | --job-name)
            berth_option=$berth_option=$1
            shift
            ;;
        -[nNcJ]*) berth_option=${berth_option%"${berth_option#-?}"}=${berth_option#-?} ;;
    esac
    case $berth_option in
        --) break ;;
        -n=* | --ntasks=*) berth_tasks=${berth_option#*=} ;;
        -N=* | --nodes=*) berth_nodes=${berth_option#*=} ;;
        --ntasks-per-node=*) berth_each=${berth_option#*=} ;;
        -c=* | --cpus-per-task=*) export SLURM_CPUS_PER_TASK="${berth_option#*=}" ;;
        -J=* | --job-name=* | --exclusive | --exact | -u | --unbuffered | --cpu[-_]bind=* | --mpi=none) ;;
        *) berth_fail "Berth's srun does not know $berth_option" ;;
    esac
done
[ $# -gt 0 ] || berth_fail "no command was given"
case $berth_tasks$berth_nodes$berth_each in *[!0-9]*) berth_fail "counts must be whole numbers" ;; esac
berth_slots=${SLURM_NTASKS:-$BERTH_NODES}
[ -z "$berth_each" ] || : "${berth_tasks:=$((berth_each * ${berth_nodes:-$BERTH_NODES}))}"
: "${berth_tasks:=${SLURM_NTASKS:-${berth_nodes:-$BERTH_NODES}}}"
[ "$berth_tasks" -le "$berth_slots" ] || berth_slots=$berth_tasks
berth_spread=$((berth_tasks < BERTH_NODES ? berth_tasks : BERTH_NODES))
[ "${berth_nodes:-$berth_spread}" = "$berth_spread" ] || berth_fail "$berth_tasks tasks go on $berth_spread nodes"
berth_each=$(((berth_slots + BERTH_NODES - 1) / BERTH_NODES))

# Steps that run side by side take turns for the job's tasks. A folder is a lock.
berth_locks=${0%/*}/locks
mkdir -p "$berth_locks"
until mkdir "$berth_locks/taking" 2>/dev/null; do sleep 0.2 2>/dev/null || sleep 1; done
berth_taken= berth_count=0 berth_turn=0
while [ "$berth_count" -lt "$berth_tasks" ]; do
    berth_slot=$((berth_turn % BERTH_NODES * berth_each + berth_turn / BERTH_NODES))
    if mkdir "$berth_locks/$berth_slot" 2>/dev/null; then
        berth_taken="$berth_taken $berth_slot" berth_count=$((berth_count + 1))
    fi
    berth_turn=$(((berth_turn + 1) % berth_slots))
    [ "$berth_turn" != 0 ] || [ "$berth_count" = "$berth_tasks" ] || sleep 0.2 2>/dev/null || sleep 1
done
rmdir "$berth_locks/taking"

# Arguments travel as variables, so that no shell reads them again.
berth_command=exec berth_count=0
for berth_word; do
    berth_count=$((berth_count + 1))
    export "BERTH_WORD_$berth_count=$berth_word"
    berth_command="$berth_command \"\$BERTH_WORD_$berth_count\""
done
export SLURM_NTASKS="$berth_tasks" SLURM_NPROCS="$berth_tasks" SLURM_PROCID=0
berth_children=
exec 3<&0
for berth_slot in $(printf '%s\n' $berth_taken | sort -n); do
    export SLURM_NODEID=$((berth_slot / berth_each)) SLURM_LOCALID=$((berth_slot % berth_each))
    export SLURMD_NODENAME="$(echo "$BERTH_HOSTS" | cut -d , -f "$((SLURM_NODEID + 1))")"
    (
        "${0%/*}/berth-rsh" "$SLURMD_NODENAME" "$berth_command" <&3 3<&-
        berth_status=$?
        rmdir "$berth_locks/$berth_slot"
        exit "$berth_status"
    ) &
    berth_children="$berth_children $!"
    SLURM_PROCID=$((SLURM_PROCID + 1))
    exec 3</dev/null
done
berth_worst=0
for berth_child in $berth_children; do
    wait "$berth_child"
    berth_status=$?
    [ "$berth_status" -le "$berth_worst" ] || berth_worst=$berth_status
done
exit "$berth_worst"
