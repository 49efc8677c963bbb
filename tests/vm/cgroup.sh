# shellcheck shell=sh
# What the scripts of test_cgroup.py share. They set VERSION, LIBRARY and WORKER first. The limit
# is on GROUP, and programs run in a cgroup below it, as in a pod.
GROUP=/sys/fs/cgroup/$$
holders=

if [ "$VERSION" = 1 ]; then
    LIMIT=$GROUP/memory.limit_in_bytes EVENTS=memory.oom_control
    mount -t cgroup -o memory memory /sys/fs/cgroup 2>/dev/null
    mkdir -p "$GROUP/inner"
else
    LIMIT=$GROUP/memory.max EVENTS=memory.events
    mount -t cgroup2 cgroup2 /sys/fs/cgroup 2>/dev/null
    mkdir -p "$GROUP/inner"
    for parent in /sys/fs/cgroup "$GROUP"; do echo +memory >"$parent/cgroup.subtree_control"; done
fi
echo 200M >"$LIMIT"
export SGIPOOL_LIMIT=80%
: >held

kills() {
    awk '$1 == "oom_kill" { print $2 }' "$GROUP/inner/$EVENTS"
}

become() {
    echo 0 >"$GROUP/inner/cgroup.procs"
    exec env LD_PRELOAD="$LIBRARY" "$@"
}

inside() {
    (become "$@")
}

# Starts a worker that prints how much it got, and then keeps it.
start() {
    become "$WORKER" "$@" >>held &
    holders="$holders $!"
}

await() {
    until [ "$(wc -l <held)" -ge "$1" ] || [ "$(kills)" != 0 ]; do usleep 200000; done
}

# Arguments: COUNT SIZE
leak_together() {
    : >hold-on
    for _ in $(seq "$1"); do start leak "$2"; done
    until [ "$(wc -l <"$GROUP/inner/cgroup.procs")" -ge "$1" ]; do usleep 200000; done
    rm hold-on
    await "$1"
}

finish() {
    set +e
    echo "kills $(kills)"
    sed 's/^/got /' held
    for holder in $holders; do kill "$holder"; done 2>/dev/null
    wait 2>/dev/null
    rm -f ./*
}
trap finish EXIT
set -e
