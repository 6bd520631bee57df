"""A simulated flow reactor behind the JSON API of loopdesign's `http` lab. It needs only Python.

python robot.py [PORT]
"""

import contextlib
import hmac
import json
import math
import os
import random
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

ACTIVITY = {"Pd/C": 1.0, "Pt/C": 0.5, "Ru/C": 0.15}
OVERREACTION = {"Pd/C": 1.0, "Pt/C": 0.2, "Ru/C": 0.1}


def hydrogenate(id, parameters):
    """Made-up kinetics, A -> B -> C, in which the wanted B is lost faster the hotter it is."""
    warmth = 1 / 353 - 1 / (parameters["temperature"] + 273.15)
    first = 0.2 * ACTIVITY[parameters["catalyst"]] * math.exp(5000 * warmth)
    second = 0.03 * OVERREACTION[parameters["catalyst"]] * math.exp(9000 * warmth)
    minutes = parameters["residence_time"]
    share = first / (second - first) * (math.exp(-first * minutes) - math.exp(-second * minutes))
    print(f"Running {id}: {parameters}", flush=True)
    time.sleep(minutes / 100)
    return {"yield": round(max(100 * share + random.Random(id).gauss(0, 0.5), 0), 2)}


class Reactor:
    """Its memory is lost when it stops, so it never says that an experiment is absent."""

    def __init__(self, measure, channels=2):
        self.measure, self.channels = measure, ThreadPoolExecutor(channels)
        self.runs, self.results, self.lock = {}, {}, threading.Lock()

    def answer(self, method, path, body):
        with self.lock:
            match [method, *path.strip("/").split("/")]:
                case ["POST", "experiments"]:
                    if body["id"] not in self.runs:
                        self.runs[body["id"]] = self.channels.submit(self.run, body["id"], body["parameters"])
                    return 202, {}
                case ["GET", "experiments", id] if run := self.runs.get(id):
                    return 200, {"state": "done" if run.done() else "running" if run.running() else "queued"}
                case ["DELETE", "experiments", id] if run := self.runs.get(id):
                    if not run.cancel():
                        return 409, {"error": "it has begun"}
                    del self.runs[id]
                    return 200, {}
                case ["GET", "results"]:
                    return 200, {"results": [{"id": id, "results": each} for id, each in self.results.items()]}
                case ["DELETE", "results", id] if self.results.pop(id, None):
                    return 200, {}
            return 404, {"error": "not known"}

    def run(self, id, parameters):
        try:
            results = self.measure(id, parameters)
        except Exception as error:
            results = {"status": "equipment", "notes": repr(error)}
        with self.lock:
            self.results[id] = results


class Handler(BaseHTTPRequestHandler):
    def respond(self):
        body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "null")
        token = self.server.token
        if token and not hmac.compare_digest(self.headers.get("Authorization", ""), f"Bearer {token}"):
            return self.send(401, {"error": "wrong token"})
        self.send(*self.server.reactor.answer(self.command, urlsplit(self.path).path, body))

    do_GET = do_POST = do_DELETE = respond

    def send(self, status, answer):
        content = answer if isinstance(answer, bytes) else json.dumps(answer).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *_):
        pass


def listen(reactor, port, token=None, handler=Handler):
    server = ThreadingHTTPServer(("127.0.0.1", port), handler)
    server.reactor, server.token = reactor, token
    return server


if __name__ == "__main__":
    server = listen(Reactor(hydrogenate), int(sys.argv[1]) if sys.argv[1:] else 8741, os.environ.get("ROBOT_TOKEN"))
    print(f"Listening on http://127.0.0.1:{server.server_port}", flush=True)
    with contextlib.suppress(KeyboardInterrupt):
        server.serve_forever()
