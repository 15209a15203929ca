# The start of what a pod runs. The settings for one job come next, and then run.sh.
# Everything here is POSIX sh, and needs only tools that BusyBox has.
berth_start=$PWD
berth_host=${BERTH_HOSTS%%,*}
berth_slots=$((BERTH_CPUS * BERTH_NODES))
berth_restarts=$((BERTH_ATTEMPT - 1))
berth_restarted=$((BERTH_ATTEMPT > 1))
berth_dir=$(mktemp -d 2>/dev/null || mktemp -d /dev/shm/berth.XXXXXX) || exit
mkdir "$berth_dir/bin" "$berth_dir/tmp"
printf %s "${1-}" >"$berth_dir/script"
berth_shell=$(command -v bash || echo /bin/sh)
berth_before() { :; }
berth_after() { :; }
