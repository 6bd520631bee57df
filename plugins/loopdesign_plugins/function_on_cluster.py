"""The `python` lab when there is a Dask scheduler: each experiment is a task.

Dask runs a task again when its worker dies. So a task first claims its experiment on the scheduler, and leaves its
answer there too, where it outlives the worker and this process.
"""

import pickle
import threading
import uuid
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from loopdesign.lab import Delivery, Handover, InputError, Job, Receipt, Result, Setting, connect_to_scheduler
from loopdesign_plugins.function import FunctionLab, FunctionOptions

_PREFIX = "loopdesign-"
_labs: dict[tuple[Path, str], FunctionLab] = {}
"""On a worker, so that the user's file is loaded once and not for each experiment."""
_loading = threading.Lock()


class ClusterFunctionLab(FunctionLab):
    refills = False  # Or the batches would depend on which jobs finish first.
    _client: Any = None

    def connect(self) -> None:
        self._client = self._client or connect_to_scheduler(str(self.setting.scheduler))

    def close(self) -> None:
        client, self._client = self._client, None
        if client:
            client.close()

    def submit(self, handover: Handover) -> Receipt:
        (job,), key = handover.jobs, f"{_PREFIX}{handover.key}-{uuid.uuid4().hex}"
        order = pickle.dumps((self.setting, self.options.model_copy(update={"local": True}), job))
        # A published task is kept when its client leaves.
        self._client.publish_dataset(self._client.submit(_run, key, order, key=key), name=key)
        return Receipt(key)

    def collect(self, awaited: Mapping[str, str]) -> Iterator[Delivery]:
        keys = {key: id for id, key in awaited.items() if key.startswith(_PREFIX)}
        for key, (state, error, noted) in self._client.run_on_scheduler(_look, list(keys)).items():
            if "answer" in noted:
                yield Delivery(key, [pickle.loads(noted["answer"])])
            elif state == "erred" and not noted:
                yield Delivery(key, [{"id": keys[key], "status": "equipment", "notes": f"it did not start: {error}"}])
            elif state in ("erred", "memory"):
                yield Delivery(key, lost={keys[key]: "its worker died during the call, which is not repeated"})
            elif state is None:
                yield Delivery(key, lost={keys[key]: "the scheduler no longer has it"})

    def acknowledge(self, delivery: Delivery, problems: Sequence[str]) -> None:
        self._client.unpublish_dataset(delivery.name)

    def cancel(self, id: str, reference: str) -> bool:
        stopped = reference in self._client.list_datasets() and self._client.run_on_scheduler(_claim, reference, False)
        if stopped:
            self._client.unpublish_dataset(reference)
        return bool(stopped)


def _run(key: str, order: bytes) -> None:
    from distributed import get_client

    client, (setting, options, job) = get_client(), pickle.loads(order)
    if client.run_on_scheduler(_claim, key, options.resend_is_safe):
        client.run_on_scheduler(_note, key, pickle.dumps(_answer(setting, options, job)))


def _answer(setting: Setting, options: FunctionOptions, job: Job) -> Result:
    try:
        with _loading:
            if (place := (setting.folder, options.function)) not in _labs:
                _labs[place] = FunctionLab(setting, options)
            _labs[place].setting = setting
            _labs[place].connect()
    except InputError as error:
        return {"id": job.id, "status": "equipment", "notes": f"on a worker, {error}"}
    return _labs[place].run(job)


# These run on the scheduler, one at a time. It drops a task's metadata when it forgets the task.


def _claim(key: str, again: bool, dask_scheduler: Any) -> bool:
    if key not in dask_scheduler.tasks:
        return False
    noted = dask_scheduler.task_metadata.setdefault(key, {})
    if free := not noted or (again and noted == {"repeatable": True}):
        noted["repeatable"] = again
    return free


def _note(key: str, answer: bytes, dask_scheduler: Any) -> None:
    dask_scheduler.task_metadata.get(key, {}).setdefault("answer", answer)


def _look(keys: list[str], dask_scheduler: Any) -> dict[str, tuple[str | None, str | None, dict[str, Any]]]:
    tasks = {key: dask_scheduler.tasks.get(key) for key in keys}
    return {
        key: (task and task.state, task and task.exception_text, dask_scheduler.task_metadata.get(key, {}))
        for key, task in tasks.items()
    }
