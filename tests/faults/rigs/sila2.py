"""An instrument on the sila2 package's server, which shares no code with the plugin's client."""

import random
import re
import socket
import socketserver
import time
from contextlib import closing, contextmanager, suppress
from functools import cache
from pathlib import Path
from threading import Event, Thread
from unittest.mock import patch

from sila2.framework import Feature
from sila2.server import FeatureImplementationBase, SilaServer

from tests.faults.rigs.mqtt import free_port

COMMAND = """
feature = "Reactor"
command = "Run"
send = { Sample = "id", Loading = "loading", Temperature = "temperature" }
receive = { y = "Yield", notes = "Remark" }
"""


@cache
def feature():
    return Feature(Path(__file__).with_name("reactor.sila.xml").read_text())


class Instrument(FeatureImplementationBase):
    """Runs end once `released` is set, with the next of `errors` if there is one."""

    def __init__(self, robot, port=None, key_and_certificate=None):
        # Even with discovery off, the server would open multicast sockets on every interface.
        with patch("sila2.server.sila_server.SilaServiceBroadcaster"):
            server = SilaServer("Reactor", "Reactor", "Simulated", "1.0", "https://example.org")
        super().__init__(server)
        self.robot, self.port, self.calls, self.errors, self.released = robot, port or free_port(), [], [], Event()
        self.released.set()
        server.set_feature_implementation(feature(), self)
        if key_and_certificate:
            server.start("127.0.0.1", self.port, *key_and_certificate, enable_discovery=False)
        else:
            server.start_insecure("127.0.0.1", self.port, enable_discovery=False)

    def close(self):
        self.released.set()
        if self.parent_server.running:
            self.parent_server.stop()

    def forget(self):
        self.parent_server.feature_servicers["Reactor"].observable_command_managers.clear()

    def Run(self, sample, loading, temperature, *, metadata, instance):
        instance.begin_execution()
        self.calls.append((sample, loading, temperature))
        result = self.robot.run(sample)
        self.released.wait()
        if self.errors:
            raise self.errors.pop(0)
        return result["notes"], result["y"]

    def Mix(self, metals, nickel, stir, *, metadata):
        self.calls.append((dict(metals), nickel, stir))
        return [12.0, 14.0]


class Relay(socketserver.BaseRequestHandler):
    """The network between client and server. It may spoil whatever carries an execution's id or a result."""

    def handle(self):
        with socket.create_connection(("127.0.0.1", self.server.instrument.port)) as self.upstream:
            requests = Thread(target=self.forward, args=(self.request, self.upstream), daemon=True)
            requests.start()
            self.forward(self.upstream, self.request)
            requests.join()

    def forward(self, source, target):
        instrument = self.server.instrument
        with suppress(OSError):
            target.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while data := source.recv(1 << 16):
                telling = source is self.upstream and re.search(rb"made as|\w{8}(-\w{4}){3}-\w{12}", data)
                fault = telling and instrument.robot.fault("drop", "delay", "truncate", "forget")
                if fault == "forget":
                    instrument.forget()
                elif fault == "delay":
                    time.sleep(self.server.random.uniform(0, 1.5))
                elif fault:
                    target.sendall(data[: telling.end() if fault == "truncate" else 0][:-1])
                    break
                target.sendall(data)
        for end in (source, target):
            with suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)


def lab_table(port, timeout, more="tls = false" + COMMAND):
    return f'[lab]\nplugin = "sila2"\nhost = "127.0.0.1"\nport = {port}\ntimeout = {timeout}\ncapacity = 2\n{more}'


@contextmanager
def rig(robot, folder):
    with closing(Instrument(robot)) as instrument, socketserver.ThreadingTCPServer(("127.0.0.1", 0), Relay) as relay:
        relay.instrument, relay.random, relay.daemon_threads = instrument, random.Random(robot.seed), True
        Thread(target=relay.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield lab_table(relay.server_address[1], timeout=1)
        finally:
            relay.shutdown()
