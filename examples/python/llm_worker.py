"""Sends each line of its input to an LLM vendor, within limits that all workers share.

Usage: VENDOR_URL=... llm_worker.py < prompts
"""

import json
import os
import random
import sys
import time
from typing import cast
from urllib.error import HTTPError
from urllib.request import Request, urlopen

import redis

REQUESTS, TOKENS = "{llm}:requests", "{llm}:tokens"
MAX_ANSWER_TOKENS = 500
ATTEMPTS = 5

client = redis.Redis.from_url(os.environ["REDIS_URL"], socket_timeout=5)


def reserve(tokens: int) -> None:
    """Waits for one request and `tokens` tokens, and takes both together."""
    while True:
        reply = client.fcall("refilld_take", 2, REQUESTS, TOKENS, "1", str(tokens), "DETAIL")
        allowed, _remaining, retry_ms = cast(list[int], reply)
        if allowed:
            return
        # The jitter keeps the same worker from always being first.
        time.sleep(retry_ms / 1000 + random.uniform(0, 0.05))


def settle(reserved: int, used: int) -> None:
    client.fcall("refilld_adjust", 1, TOKENS, str(reserved - used))


def back_off(retry_after: str) -> None:
    """Stops every worker, this one included: none can reserve without a request."""
    seconds = int(retry_after) if retry_after.isdecimal() else 5
    client.fcall("refilld_backoff", 1, REQUESTS, str(seconds * 1000))


def complete(prompt: str) -> str:
    body = json.dumps({"messages": [{"role": "user", "content": prompt}], "max_tokens": MAX_ANSWER_TOKENS})
    request = Request(os.environ["VENDOR_URL"], body.encode(), {"Content-Type": "application/json"})
    estimate = len(prompt) // 4 + MAX_ANSWER_TOKENS
    for _ in range(ATTEMPTS):
        reserve(estimate)
        try:
            with urlopen(request, timeout=60) as response:
                answer = json.load(response)
        except HTTPError as error:
            if error.code != 429:
                raise  # The vendor may have counted the call, so the reservation stays spent.
            back_off(error.headers.get("Retry-After", ""))
            settle(estimate, 0)
        else:
            settle(estimate, answer["usage"]["total_tokens"])
            return str(answer["choices"][0]["message"]["content"])
    raise RuntimeError(f"the vendor answered 429 {ATTEMPTS} times")


for line in sys.stdin:
    print(complete(line.strip()), flush=True)
