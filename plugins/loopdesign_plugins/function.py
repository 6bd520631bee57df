"""A lab that is the user's own Python function."""

import importlib
import math
import runpy
import sys
import traceback
from collections.abc import Callable, Mapping
from typing import Any

import pandas as pd
from pydantic import Field

from loopdesign.lab import CannotMake, Handover, InputError, Job, Lab, LabOptions, Receipt, Result, Setting

Function = Callable[[dict[str, Any]], Any]


class FunctionOptions(LabOptions):
    function: str = Field(pattern=r"^.+:\w+$", description='"lab.py:measure" or "package.module:measure"')
    resend_is_safe: bool = False
    local: bool = False


class FunctionLab(Lab[FunctionOptions]):
    """The function may drive equipment, so a call that was cut off is not repeated unless the spec allows it."""

    Options = FunctionOptions
    one_at_a_time = True
    timeout = None  # With a limit the function would run on a thread, where Ctrl-C cannot reach its clean-up.

    def __new__(cls, setting: Setting, options: FunctionOptions) -> "FunctionLab":
        from loopdesign_plugins.function_on_cluster import ClusterFunctionLab

        return super().__new__(ClusterFunctionLab if setting.scheduler and not options.local else cls)

    def __init__(self, setting: Setting, options: FunctionOptions) -> None:
        super().__init__(setting, options)
        self.resend_is_safe = options.resend_is_safe
        self._where, _, self._name = options.function.rpartition(":")
        self._file = setting.folder / (self._where if self._where.endswith(".py") else f"{self._where}.py")
        if self._where.endswith(".py") and not self._file.is_file():
            raise InputError(f"campaign.toml, lab.function: {self._file} does not exist.")
        self._code: bytes | None = None

    def connect(self) -> None:
        """Load the function, and again whenever its file has changed, so that mending it needs no new session."""
        code = self._file.read_bytes() if self._file.is_file() else None
        if code is None or code != self._code:
            self._call, self._code = self._load(by_path=code is not None), code

    def _load(self, by_path: bool) -> Function:
        if (folder := str(self.setting.folder)) not in sys.path:
            sys.path.append(folder)
        try:
            # A file is run by path, so that two campaigns may each have their own lab.py.
            names = runpy.run_path(str(self._file)) if by_path else vars(importlib.import_module(self._where))
        except (Exception, SystemExit) as error:
            raise InputError(
                f"campaign.toml, lab.function: loading {self._where} failed with {_told(error)}"
            ) from error
        function: Function | None = names.get(self._name)
        if not callable(function):
            raise InputError(f'campaign.toml, lab.function: {self._where} has no function "{self._name}".')
        return function

    def submit(self, handover: Handover) -> Receipt:
        return Receipt(self.options.function, [self.run(job) for job in handover.jobs])

    def run(self, job: Job) -> Result:
        try:
            returned = self._call(job.parameters)
        except CannotMake as reason:
            return {"id": job.id, "status": "failed", "notes": str(reason)}
        except (Exception, SystemExit) as error:
            return {"id": job.id, "status": "equipment", "notes": f"{self.options.function} raised {_told(error)}"}
        objectives = list(self.setting.spec.objectives)
        if isinstance(returned, Mapping | pd.Series):
            row = {str(name): _plain(value) for name, value in returned.items()}
        elif len(objectives) == 1 and not isinstance(returned, tuple):
            row = {objectives[0]: _plain(returned)}
        else:
            # A pair could be two results, two readings, or a value and its error.
            why = f"returned {returned!r}, expected a dict with the keys {', '.join(objectives)}."
            return {"id": job.id, "status": "equipment", "notes": f"{self.options.function} {why}"}
        return failed_if_nan(row, self.setting, "the function returned NaN") | {"id": job.id}


def failed_if_nan(row: dict[str, Any], setting: Setting, notes: str) -> dict[str, Any]:
    results = [row[name] for name in setting.spec.results if name in row]
    if results and all(isinstance(value, float) and math.isnan(value) for value in results):
        return {"status": "failed", "notes": notes} | row
    return row


def _plain(value: Any) -> Any:
    """Python's own numbers and lists for those of numpy, pandas and torch."""
    if isinstance(value, list | tuple):
        return [_plain(each) for each in value]
    return value.tolist() if hasattr(value, "tolist") else value


def _told(error: BaseException) -> str:
    if isinstance(error, SyntaxError):
        return f"SyntaxError: {error}."
    place = traceback.extract_tb(error.__traceback__)[-1]
    return f"{type(error).__name__}: {error} ({place.filename}, line {place.lineno})."
