# Runs "$@" with its streams in place, and ends as it does.
berth_open() {
    [ -n "$berth_append" ] || : >"$1"
    case $1 in
        /dev/null) ;;
        /*) printf 'berth: %s is in %s\n' "$2" "$1" ;;
        *) printf 'berth: %s is in %s\n' "$2" "$PWD/$1" ;;
    esac
}
[ -z "$berth_cwd" ] || cd "$berth_cwd" || exit
[ -z "$berth_out" ] || berth_open "$berth_out" stdout
[ -z "$berth_err" ] || berth_open "$berth_err" stderr
exec <"${berth_in:-/dev/null}"
[ -z "$berth_out" ] || exec >>"$berth_out"
[ -z "$berth_err" ] || exec 2>>"$berth_err"
berth_before || exit
[ "$berth_restarts" != 0 ] || unset SLURM_RESTART_COUNT
# Process 1 gets no signal unless it asks. Pass SIGTERM on to all that the job started, as batch systems do.
trap 'trap "" TERM; kill -TERM "-$$" 2>/dev/null || kill -TERM "$berth_child"' TERM
exec 3<&0
"$@" <&3 3<&- &
berth_child=$!
wait "$berth_child"
berth_status=$?
if [ "$berth_status" -gt 128 ]; then
    # The trap may have cut that wait short. 127 says that it did not: the status has been taken already.
    wait "$berth_child" 2>/dev/null
    berth_again=$?
    [ "$berth_again" = 127 ] || berth_status=$berth_again
fi
berth_after || [ "$berth_status" != 0 ] || berth_status=1
exit "$berth_status"
