"""What loopdesign asks of a lab, and what it gives it."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum
from pathlib import Path
from typing import Any, ClassVar, Generic, Literal, TypeVar

import pandas as pd

from loopdesign.domain import cluster
from loopdesign.domain.errors import LabError
from loopdesign.domain.parameters import Section
from loopdesign.domain.spec import Spec
from loopdesign.tables.writer import parameter_columns

Result = Mapping[str, Any]
"""`id`, results by name (a list for several readings), and optionally `status`, `notes` and actual values."""

OptionsT = TypeVar("OptionsT", bound=Section)


class CannotMake(Exception):
    """Raised by a `python` lab's function for a recipe that cannot be made."""


class NotSent(LabError):
    """Raised by `submit` when it is certain that nothing reached the lab, so that sending again is safe."""


@dataclass(frozen=True)
class Setting:
    folder: Path
    spec: Spec

    @property
    def parameter_headings(self) -> list[str]:
        """The run sheet's columns for the parameters, with one more for each component of a composition."""
        return list(parameter_columns(self.spec, []))

    @property
    def scheduler(self) -> str | None:
        """The address of the campaign's Dask scheduler, if it has one."""
        return cluster.scheduler(self.spec.cluster.scheduler)


@dataclass(frozen=True)
class Job:
    """One experiment. A composition is a dict of the components present, a molecule is SMILES, and a structure is
    extended XYZ text, which `atoms_of` reads."""

    id: str
    parameters: dict[str, Any]
    position: str | None


@dataclass(frozen=True)
class Handover:
    """Experiments sent together. `key` is the same whenever they are sent again."""

    key: str
    batch: int
    jobs: Sequence[Job]
    sheet: pd.DataFrame


@dataclass(frozen=True)
class Receipt:
    """The lab has the experiments. Results that are ready at once are committed with the receipt.

    `actual` has, by id, the values that will really be made. `files` names what was written for the lab.
    """

    reference: str
    results: Sequence[Result] = ()
    actual: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    files: Sequence[str] = ()


@dataclass(frozen=True)
class Delivery:
    """Results from the lab: a table on disk, or rows.

    `lost` says, by id, why no further result is to be expected. `columns` renames a table's headings.
    """

    name: str
    content: Path | Sequence[Result] = ()
    encoding: str | None = None
    decimal: Literal[".", ","] | None = None
    lost: Mapping[str, str] = field(default_factory=dict)
    columns: Mapping[str, str] = field(default_factory=dict)


class Presence(Enum):
    FOUND = "found"
    ABSENT = "absent"
    UNKNOWN = "unknown"


class Lab(ABC, Generic[OptionsT]):
    Options: ClassVar[type[Section]] = Section
    """The keys that may stand beside `plugin` in [lab]."""

    simulation: str | None = None
    """If results are not measurements, a sentence that says what they are. Shown wherever they are."""

    attended: ClassVar[bool] = False
    """People do the work, so `run` returns when it would have to wait for them."""

    one_at_a_time: ClassVar[bool] = False
    """Each experiment is a hand-over of its own."""

    refills = True
    """It takes more while some are still out. Otherwise the next batch waits until it is empty."""

    resend_is_safe = False
    """A hand-over sent twice cannot run a physical experiment twice."""

    capacity: int | None = None
    """How many experiments it holds at once, if not one batch. `capacity` in [lab] overrules it."""

    timeout: float | None = 120
    """Seconds that one call may take. `timeout` in [lab] overrules it."""

    def __init__(self, setting: Setting, options: OptionsT) -> None:
        """Raise InputError for a setting that the lab cannot serve. Start nothing here."""
        self.setting, self.options = setting, options
        self.timeout = setting.spec.lab.timeout or self.timeout

    def connect(self) -> None:
        """Called before every turn, and by `check`. What fails here fails before anything is in doubt."""

    def close(self) -> None:
        """Called when `step` or `run` ends, and after a failed call. `connect` may follow."""

    @abstractmethod
    def submit(self, handover: Handover) -> Receipt:
        """Called only after the intent to send has been committed."""

    def look_up(self, handover: Handover) -> Presence | Receipt:
        """Asked about a hand-over that has no receipt. A lab that may have forgotten answers UNKNOWN."""
        return Presence.UNKNOWN

    def collect(self, awaited: Mapping[str, str]) -> Iterable[Delivery]:
        """The results that are ready and not yet acknowledged. Delivering some twice is harmless.

        `awaited` has the receipt's reference for each id that the lab still owes a result.
        """
        return ()

    def acknowledge(self, delivery: Delivery, problems: Sequence[str]) -> None:
        """Called after the commit. `problems` says why some or all of the delivery was not taken in."""

    def cancel(self, id: str, reference: str) -> bool:
        """Called once for an experiment that a person gave up. True if it was stopped before it began."""
        return False

    @classmethod
    def unqueue(cls, setting: Setting) -> Iterable[str]:
        """Called on an unpacked backup, and on a folder that it is restored into. For a lab that takes orders as files.

        Remove those files, which the lab may have acted on since, and return the ids in them.
        """
        return ()

    def advice(self, awaited: Sequence[str]) -> str | None:
        """What `status` tells the people of an attended lab to do, given the receipts that still await results."""
        return None

    @property
    def slots(self) -> int:
        return self.setting.spec.lab.capacity or self.capacity or self.setting.spec.batch_size

    @classmethod
    def answers_later(cls) -> bool:
        """Whether a result that did not come with the receipt can still be collected."""
        return cls.collect is not Lab.collect

    @classmethod
    def can_cancel(cls) -> bool:
        return cls.cancel is not Lab.cancel
