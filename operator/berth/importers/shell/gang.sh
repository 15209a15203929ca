# The script runs on the first node. The others run what berth-rsh leaves for them in $BERTH_SPOOL.
if [ "$BERTH_RANK" != 0 ]; then
    [ -n "$BERTH_SPOOL" ] || exit 0
    trap 'exit 143' TERM
    until [ -e "$BERTH_SPOOL/end.$BERTH_RANK" ]; do
        for berth_file in "$BERTH_SPOOL/for.$BERTH_RANK".*/ready; do
            rm "$berth_file" 2>/dev/null || continue
            (
                berth_step=${berth_file%/ready}
                /bin/sh "$berth_step/command" >>"$berth_step/out" 2>>"$berth_step/err"
                echo $? >"$berth_step/ending"
                mv "$berth_step/ending" "$berth_step/status"
            ) &
        done
        sleep 0.2 2>/dev/null || sleep 1
    done
    rm "$BERTH_SPOOL/end.$BERTH_RANK"
    rmdir "$BERTH_SPOOL" 2>/dev/null
    exit 0
fi
berth_dismiss() {
    # After a failure it is the operator that stops the others.
    if [ "$1" != 0 ]; then
        rm -rf "$BERTH_SPOOL"
        return
    fi
    rm -rf "$BERTH_SPOOL"/for.*
    berth_rank=1
    while [ "$berth_rank" -lt "$BERTH_NODES" ]; do
        : >"$BERTH_SPOOL/end.$berth_rank"
        berth_rank=$((berth_rank + 1))
    done
    rm "$BERTH_SPOOL/open"
    rmdir "$BERTH_SPOOL" 2>/dev/null
}
if [ -n "$BERTH_SPOOL" ]; then
    # Commands and their environment pass through it, so it is the user's alone.
    rm -rf "$BERTH_SPOOL"
    mkdir -m 700 "$BERTH_SPOOL" || exit
    : >"$BERTH_SPOOL/open"
    trap 'berth_dismiss $?' EXIT
fi
