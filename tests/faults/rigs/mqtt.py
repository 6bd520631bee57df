"""Debian's mosquitto on loopback, and a robot behind it that does not remove duplicates."""

import getpass
import json
import os
import random
import shutil
import socket
import subprocess
import time
from contextlib import closing, contextmanager, suppress
from threading import Event

import pytest
from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion

TOPIC = "lab/robot"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


class Broker:
    """`more` has further lines of mosquitto.conf."""

    def __init__(self, folder, more=""):
        self.program = shutil.which("mosquitto", path=f"{os.environ['PATH']}{os.pathsep}/usr/sbin")
        if not self.program:
            pytest.skip("mosquitto is not installed")
        self.port, self.config = free_port(), folder / "mosquitto.conf"
        self.config.write_text(
            f"user {getpass.getuser()}\nper_listener_settings true\nset_tcp_nodelay true\n"
            f"listener {self.port} 127.0.0.1\nallow_anonymous true\n{more}"
        )
        self.start()

    def start(self):
        self.process = subprocess.Popen([self.program, "-c", self.config], stderr=subprocess.DEVNULL)
        while True:
            assert self.process.poll() is None, "mosquitto did not start"
            with suppress(ConnectionRefusedError), socket.create_connection(("127.0.0.1", self.port)):
                return
            time.sleep(0.02)

    def close(self):
        self.process.kill()
        self.process.wait()


class MqttRobot:
    """Speaks docs/labs/mqtt.md. While `holding`, experiments wait in its queue."""

    def __init__(self, robot, broker):
        self.robot, self.broker, self.random = robot, broker, random.Random(robot.seed)
        self.requests, self.known, self.queue, self.results = [], set(), [], []
        self.holding = self.forgot = False
        self.subscribed = Event()
        self.client = Client(CallbackAPIVersion.VERSION2)
        self.client.on_connect = lambda client, *_: client.subscribe(f"{TOPIC}/requests", qos=1)
        self.client.on_subscribe = lambda *_: self.subscribed.set()
        self.client.on_message = lambda client, data, message: self.answer(json.loads(message.payload))
        self.client.reconnect_delay_set(0.05, 0.2)
        self.client.connect("127.0.0.1", broker.port)
        self.client.loop_start()
        assert self.subscribed.wait(60)

    def close(self):
        self.client.disconnect()
        self.client.loop_stop()

    def forget(self):
        self.known, self.queue, self.results, self.forgot = set(), [], [], True

    def answer(self, request):
        self.requests.append(request)
        action = request["action"]
        idle = action == "ping" or (action == "collect" and not self.results)
        fault = None if idle else self.robot.fault("drop", "drop", "duplicate", "delay", "truncate", "forget")
        dropped = self.random.choice(["request", "reply", "broker"]) if fault == "drop" else None
        if dropped == "request":
            return
        reply = json.dumps({"request": request["request"], **getattr(self, action)(request)})
        while self.queue and not self.holding:
            id = self.queue.pop(0)
            self.results.append({"id": id, **self.robot.run(id)})
        if fault == "forget":
            self.forget()
        elif fault == "delay":
            time.sleep(self.random.uniform(0, 1.5))
        elif fault == "truncate":
            reply = reply[: self.random.randrange(len(reply))]
        elif fault == "duplicate":
            self.results += [request["result"]] if action == "acknowledge" else self.results[:1]
            self.client.publish(f"{TOPIC}/replies", reply)
        if dropped == "broker":
            self.broker.close()
            self.broker.start()
        elif not dropped:
            self.client.publish(f"{TOPIC}/replies", reply)

    def ping(self, request):
        return {}

    def run(self, request):
        self.known.add(request["id"])
        self.queue.append(request["id"])
        return {"accepted": True}

    def look_up(self, request):
        return {"state": "found" if request["id"] in self.known else "unknown" if self.forgot else "absent"}

    def collect(self, request):
        return {"results": self.results, "unknown": [id for id in request["awaited"] if id not in self.known]}

    def acknowledge(self, request):
        if not request["problems"]:
            self.robot.acknowledged(request["result"]["id"])
        with suppress(ValueError):
            self.results.remove(request["result"])
        return {}

    def cancel(self, request):
        if waiting := request["id"] in self.queue:
            self.queue.remove(request["id"])
        return {"cancelled": waiting}


def lab_table(port, timeout, more="tls = false\n"):
    return f'[lab]\nplugin = "mqtt"\nhost = "127.0.0.1"\nport = {port}\ntopic = "{TOPIC}"\ntimeout = {timeout}\n{more}'


@contextmanager
def rig(robot, folder):
    with closing(Broker(folder)) as broker, closing(MqttRobot(robot, broker)):
        yield lab_table(broker.port, timeout=1)
