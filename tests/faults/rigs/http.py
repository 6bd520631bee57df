"""The worked example's server, but with no memory of keys: whatever is sent twice runs twice."""

import json
import runpy
import threading
import time
from contextlib import contextmanager
from pathlib import Path

EXAMPLE = runpy.run_path(str(Path(__file__).parents[3] / "campaigns/robot/robot.py"))


@contextmanager
def serving(reactor, handler=EXAMPLE["Handler"], token=None, tls=None):
    with EXAMPLE["listen"](reactor, 0, token, handler) as server:
        server.handle_error = lambda *_: None  # A killed runner breaks the pipe.
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield f'[lab]\nplugin = "http"\nurl = "http{"s" * bool(tls)}://127.0.0.1:{server.server_port}"\n'
        finally:
            server.shutdown()


def rig(robot, folder):
    class Forgetful(EXAMPLE["Reactor"]):
        def answer(self, method, path, body):
            if method == "POST":
                self.runs.pop(body["id"], None)
            status, answer = super().answer(method, path, body)
            if (method, status) == ("DELETE", 200) and path.startswith("/results/"):
                robot.acknowledged(path.removeprefix("/results/"))
            return status, answer

    class Unreliable(EXAMPLE["Handler"]):
        def respond(self):
            if self.command != "POST" or not robot.fault("drop"):
                super().respond()

        do_GET = do_POST = do_DELETE = respond

        def send(self, status, answer):
            if self.command == "POST":
                fault = robot.fault("drop", "delay", "forget")
            else:
                fault = answer.get("results") and robot.fault("drop", "duplicate", "delay", "truncate")
            match fault:
                case "drop":
                    return
                case "delay":
                    time.sleep(0.2)
                case "duplicate":
                    answer = {"results": answer["results"] * 2}
                case "truncate":
                    answer = json.dumps(answer).encode().partition(b"7.31")[0]
                case "forget":
                    with reactor.lock:
                        reactor.runs.clear()
                        reactor.results.clear()
                    return
            super().send(status, answer)

    reactor = Forgetful(lambda id, _: robot.run(id))
    return serving(reactor, Unreliable)
