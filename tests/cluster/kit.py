"""A real Dask scheduler and its workers, each a process of its own on loopback."""

import json
import subprocess
import sys
import threading
from contextlib import contextmanager

from distributed import Client

from tests.loop.kit import until

LOOPBACK = ["--host=127.0.0.1", "--no-dashboard", "--dashboard-address=127.0.0.1:0"]


class Cluster:
    def __init__(self, folder):
        self.folder, self.workers = folder, {}
        self.scheduler = self._start("scheduler", "--port=0", "--scheduler-file=scheduler.json")
        file = folder / "scheduler.json"
        self.address = json.loads(until(lambda: file.exists() and file.read_text().endswith("}") and file.read_text()))[
            "address"
        ]
        self.client = Client(self.address, set_as_default=False)

    def _start(self, program, *arguments):
        command = [sys.executable, "-m", f"distributed.cli.dask_{program}", *LOOPBACK, *arguments]
        with (self.folder / "dask.log").open("a") as log:
            return subprocess.Popen(command, cwd=self.folder, stdout=log, stderr=log)

    def alive(self):
        return [name for name, process in self.workers.items() if process.poll() is None]

    def fill(self, count=2):
        while len(self.alive()) < count:
            name = f"worker-{len(self.workers)}"
            options = ["--no-nanny", "--nthreads=1", f"--name={name}", "--local-directory=."]
            self.workers[name] = self._start("worker", self.address, *options)
        until(lambda: sorted(self.given()) == sorted(self.alive()))

    def given(self):
        """By worker, the kinds of task that it has been given and not finished."""
        return self.client.run_on_scheduler(
            lambda dask_scheduler: {
                w.name: [t.prefix.name for t in w.processing] for w in dask_scheduler.workers.values()
            }
        )

    def finished(self):
        """How many of `spread`'s tasks the workers have finished so far."""
        return self.client.run_on_scheduler(
            lambda dask_scheduler: getattr(dask_scheduler.task_prefixes.get("task"), "state_counts", {}).get(
                "memory", 0
            )
        )

    @contextmanager
    def killing_a_busy_worker(self):
        """The newest, so that the other keeps what it has imported."""
        name, done = self.alive()[-1], threading.Event()

        def kill():
            until(lambda: done.is_set() or "task" in self.given()[name])
            if not done.is_set():
                self.workers[name].kill()

        (killer := threading.Thread(target=kill)).start()
        try:
            yield
        finally:
            done.set()
            killer.join()
        assert name not in self.alive()

    def close(self):
        self.client.close()
        for process in [*self.workers.values(), self.scheduler]:
            process.kill()
            process.wait()
