"""A stand-in LLM vendor on loopback. It prints its URL, then a line for each call.

It answers with the prompt in capitals, at 100 tokens a word. Its second call gets a 429.
"""

import itertools
import json
import time
from http.server import BaseHTTPRequestHandler, HTTPServer

calls = itertools.count(1)


class Vendor(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        prompt = request["messages"][0]["content"]
        status, tokens = (429, 0) if next(calls) == 2 else (200, 100 * len(prompt.split()))
        print(json.dumps({"ms": time.time_ns() // 10**6, "status": status, "tokens": tokens}), flush=True)

        self.send_response_only(status)
        if status == 429:
            self.send_header("Retry-After", "2")
        self.end_headers()
        if status == 200:
            answer = {"choices": [{"message": {"content": prompt.upper()}}], "usage": {"total_tokens": tokens}}
            self.wfile.write(json.dumps(answer).encode())


server = HTTPServer(("127.0.0.1", 0), Vendor)
print(f"http://127.0.0.1:{server.server_port}/", flush=True)
server.serve_forever()
