"""A lab that is the user's own Python function."""

import importlib
import math
import runpy
import sys
import traceback
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any

from pydantic import Field

from loopdesign.lab import CannotMake, Handover, InputError, Job, Lab, LabOptions, Receipt, Result, Setting


class FunctionOptions(LabOptions):
    function: str = Field(pattern=r"^.+:\w+$", description='"lab.py:measure" or "package.module:measure"')
    resend_is_safe: bool = False


class FunctionLab(Lab[FunctionOptions]):
    """The function may drive equipment, so a call that was cut off is not repeated unless the spec allows it."""

    Options = FunctionOptions
    one_at_a_time = True

    def __init__(self, setting: Setting, options: FunctionOptions) -> None:
        super().__init__(setting, options)
        self.resend_is_safe = options.resend_is_safe
        self._where, _, self._name = options.function.rpartition(":")
        if self._where.endswith(".py") and not (setting.folder / self._where).is_file():
            raise InputError(f"campaign.toml, lab.function: {setting.folder / self._where} does not exist.")

    def connect(self) -> None:
        _ = self._function

    @cached_property
    def _function(self) -> Callable[[dict[str, Any]], Any]:
        if (folder := str(self.setting.folder)) not in sys.path:
            sys.path.append(folder)
        beside = self.setting.folder / (self._where if self._where.endswith(".py") else f"{self._where}.py")
        try:
            # A file is run by path, so that two campaigns may each have their own lab.py.
            names = runpy.run_path(str(beside)) if beside.is_file() else vars(importlib.import_module(self._where))
        except Exception as error:
            raise InputError(
                f"campaign.toml, lab.function: loading {self._where} failed with {_told(error)}"
            ) from error
        function: Callable[[dict[str, Any]], Any] | None = names.get(self._name)
        if not callable(function):
            raise InputError(f'campaign.toml, lab.function: {self._where} has no function "{self._name}".')
        return function

    def submit(self, handover: Handover) -> Receipt:
        return Receipt(self.options.function, [self._run(job) for job in handover.jobs])

    def _run(self, job: Job) -> Result:
        objectives = list(self.setting.spec.objectives)
        try:
            returned = self._function(job.parameters)
        except CannotMake as reason:
            return {"id": job.id, "status": "failed", "notes": str(reason)}
        except Exception as error:
            return {
                "id": job.id,
                "status": "equipment",
                "notes": f"{self.options.function} raised {_told(error)}",
            }
        row = dict(returned) if isinstance(returned, Mapping) else {objectives[0]: returned}
        if row and all(isinstance(value, float) and math.isnan(value) for value in row.values()):
            return {"id": job.id, "status": "failed", "notes": "the function returned NaN"}
        return row | {"id": job.id}


def _told(error: Exception) -> str:
    place = traceback.extract_tb(error.__traceback__)[-1]
    return f"{type(error).__name__}: {error} ({place.filename}, line {place.lineno})."
