# shellcheck shell=bash
# Shared by the scripts that check the unit, the package and the monitoring.

fail() {
    echo "FAILED: $*" >&2
    exit 1
}

# expect WHAT COMMAND...
expect() {
    "${@:2}" || fail "$1"
    echo "ok: $1"
}

# eventually WHAT COMMAND...
eventually() {
    local deadline=$((SECONDS + 60))
    until "${@:2}" >/dev/null 2>&1; do
        [ "$SECONDS" -lt "$deadline" ] || { "${@:2}" || true; fail "$1"; }
        sleep 0.1
    done
    echo "ok: $1"
}

not() {
    ! "$@"
}

# prints TEXT COMMAND...: the output has this text.
prints() {
    [[ $("${@:2}" 2>&1) == *"$1"* ]]
}

# is TEXT COMMAND...: the output is this text.
is() {
    [[ $("${@:2}" 2>&1) == "$1" ]]
}

# Makes $scratch. At the exit it is removed, and this script's background jobs are ended.
make_scratch() {
    scratch=$(mktemp -d)
    trap 'jobs -p | xargs -r kill 2>/dev/null || true; wait; rm -rf "$scratch"' EXIT
}

# Starts a Redis with no port, and points refilld at it.
start_redis() {
    "$(command -v redis-server || command -v valkey-server)" \
        --port 0 --unixsocket "$scratch/redis.sock" --save '' --dir "$scratch" >"$scratch/redis.log" &
    export REFILLD_REDIS_URL=unix://$scratch/redis.sock
    eventually "Redis starts" is PONG redis ping
}

redis() {
    "$(command -v redis-cli || command -v valkey-cli)" -s "$scratch/redis.sock" "$@"
}
