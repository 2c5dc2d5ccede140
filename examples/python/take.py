"""Takes a token with redis-py. Usage: take.py LIST [wait]"""

import os
import sys

import redis

client = redis.Redis.from_url(os.environ["REDIS_URL"], socket_timeout=5)


def take_or_refuse(bucket: str) -> bool:
    return client.rpop(bucket) is not None


def wait_in_line(bucket: str) -> bool:
    while client.brpop([bucket], timeout=2) is None:  # below socket_timeout
        pass
    return True


take = wait_in_line if sys.argv[2:] == ["wait"] else take_or_refuse
print("granted" if take(sys.argv[1]) else "refused")
