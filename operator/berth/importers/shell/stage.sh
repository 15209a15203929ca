# HTCondor's file transfer: the task works in a folder of its own, and $berth_cwd is the shared one.
berth_fetch() {
    for berth_file; do
        # With a slash at its end, a folder stands for what is in it.
        case $berth_file in */) berth_file=$berth_file. ;; esac
        cp -RLp -- "$berth_file" "$berth_dir/tmp/" || return
    done
    cd "$berth_dir/tmp" || return
    for berth_file in * .*; do
        [ ! -f "$berth_file" ] || touch -t 200001010000 -- "$berth_file"
    done
    touch -t 200001020000 "$berth_dir/fetched"
}
berth_rename() {
    case $2 in /*) berth_to=$2 ;; *) berth_to=$berth_cwd/$2 ;; esac
    [ ! -e "$1" ] || { cp -R -- "$1" "$berth_to" && rm -r -- "$1"; }
}
berth_return() {
    berth_lost=0
    for berth_file; do
        case $berth_file in */) berth_file=$berth_file. ;; esac
        cp -R -- "$berth_file" "$berth_cwd/" || berth_lost=1
    done
    return "$berth_lost"
}
berth_return_new() {
    for berth_file in * .*; do
        if [ -f "$berth_file" ] && [ "$berth_file" -nt "$berth_dir/fetched" ]; then
            berth_return "$berth_file" || return
        fi
    done
}
