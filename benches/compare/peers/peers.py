"""Usage: peers.py STRATEGY URL SECONDS. One caller asks a limit that never refuses; prints how many passed."""

import sys
import time
from collections.abc import Callable

import redis
from limits import RateLimitItemPerMinute, storage, strategies


def asker(strategy: str, url: str) -> Callable[[], bool]:
    if strategy == "refilld":
        client = redis.Redis.from_url(url)
        return lambda: bool(client.rpop("hot"))
    limiter = strategies.STRATEGIES[strategy](storage.storage_from_string(url))
    limit = RateLimitItemPerMinute(10**9)
    return lambda: limiter.hit(limit, "peer")


ask = asker(sys.argv[1], sys.argv[2])
ends = time.monotonic() + float(sys.argv[3])
granted = 0
while time.monotonic() < ends:
    granted += ask()
print(granted)
