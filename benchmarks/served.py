"""A campaign's jobs through `loopdesign serve` on this machine, with the server's time and memory."""

import re
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import httpx
import psutil

from benchmarks.contenders import Chores
from benchmarks.measuring import CLI, Usage, forget_peak


class Served:
    def __init__(self, server: psutil.Process, client: httpx.Client, folder: Path) -> None:
        self._server, self._client, self._folder = server, client, folder

    def _processes(self) -> list[psutil.Process]:
        return [self._server, *self._server.children(recursive=True)]

    def measure(self, work: Callable[[], object]) -> Usage:
        """Memory is the sum of the peaks of the server and its workers."""
        for process in self._processes():
            forget_peak(process.pid)
        wall, cpu = time.perf_counter(), self._cpu()
        work()
        wall = time.perf_counter() - wall
        states = [Path(f"/proc/{process.pid}/status").read_text() for process in self._processes()]
        peaks = re.findall(r"VmHWM:\s*(\d+)", "".join(states))
        return Usage(wall, self._cpu() - cpu, sum(map(int, peaks)) * 1024 / 1e9)

    def _cpu(self) -> float:
        return sum(sum(process.cpu_times()[:2]) for process in self._processes())

    def _get(self, path: str) -> httpx.Response:
        return self._client.get(path).raise_for_status()

    def _upload(self) -> None:
        answer = self._client.post(
            "/upload", files={"file": ("results.csv", (self._folder / "results.csv").read_bytes())}
        )
        assert answer.is_redirect, answer.text

    def _step(self) -> None:
        """From a robot's first claim to its first experiment."""
        while not self._client.post("/api/claims", json={"robot": "r", "key": "k"}).json()["experiments"]:
            time.sleep(0.1)

    @property
    def chores(self) -> Chores:
        return {
            "ingest": self._upload,
            "status": lambda: self._get("/api/status"),
            "step": self._step,
            "report": lambda: self._get("/batches/1"),
        }


@contextmanager
def serving(folder: Path) -> Iterator[Served]:
    with (folder / "campaign.toml").open("a", encoding="utf-8") as spec:
        spec.write('[lab]\nplugin = "server"\n')
    subprocess.run([sys.executable, CLI, "start", folder], check=True, stdout=subprocess.DEVNULL)
    line = [sys.executable, "-u", CLI, "serve", folder, "--port", "0"]
    with psutil.Popen(line, stdout=subprocess.PIPE, text=True) as server:
        try:
            address, token = server.stdout.readline().split()[1].split("/?token=")
            with httpx.Client(base_url=address, headers={"Authorization": f"Bearer {token}"}, timeout=None) as client:
                client.get("/api/status").raise_for_status()
                yield Served(server, client, folder)
        finally:
            server.terminate()
