#!/bin/sh
# Takes a token with redis-cli. Usage: take.sh LIST [wait]
# redis-cli exits with 0 for an empty list, so these look at what it prints; -e makes an error a failure.
: "${REDIS_URL:?}"

take_or_refuse() {
    token=$(redis-cli -e -u "$REDIS_URL" RPOP "$1") || exit
    [ -n "$token" ]
}

wait_in_line() {
    token=
    while [ -z "$token" ]; do
        token=$(redis-cli -e -u "$REDIS_URL" BRPOP "$1" 2) || exit
    done
}

if [ "${2:-}" = wait ]; then take=wait_in_line; else take=take_or_refuse; fi
if "$take" "$1"; then echo granted; else echo refused; fi
