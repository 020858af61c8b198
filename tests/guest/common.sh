# What the guests' scripts share.

# Waits until a command succeeds, for at most ten minutes.
await() {
    set +x
    end=$(($(date +%s) + 600))
    until "$@" > /tmp/awaited 2>&1; do
        [ "$(date +%s)" -lt $end ] || { echo "gave up on: $*" >&2; cat /tmp/awaited >&2; return 1; }
        sleep 1
    done
    set -x
}

# Whether the agent's metric of this name, with any labels, is above 0.
has_counted() {
    curl -sf 127.0.0.1:9464/metrics | grep -E "^$1.* [0-9.]*[1-9]"
}

property() {
    systemctl show --value --property "$1" perfkit
}
