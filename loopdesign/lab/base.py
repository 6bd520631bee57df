"""What loopdesign asks of a lab, and what it gives it."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum
from pathlib import Path
from typing import Any, ClassVar, Generic, TypeVar

import pandas as pd

from loopdesign.domain.parameters import Section
from loopdesign.domain.spec import Spec

Result = Mapping[str, Any]
"""`id`, results by name (a list for several readings), and optionally `status`, `notes` and actual values."""

OptionsT = TypeVar("OptionsT", bound=Section)


class CannotMake(Exception):
    """Raised by a `python` lab's function for a recipe that cannot be made."""


@dataclass(frozen=True)
class Setting:
    folder: Path
    spec: Spec


@dataclass(frozen=True)
class Job:
    """One experiment. A composition is a dict of the components present, and a molecule is SMILES."""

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
    """The lab has the experiments. Results that are ready at once are committed with the receipt."""

    reference: str
    results: Sequence[Result] = ()


@dataclass(frozen=True)
class Delivery:
    """Results from the lab: a table on disk, or rows."""

    name: str
    content: Path | Sequence[Result]
    encoding: str | None = None


class Presence(Enum):
    FOUND = "found"
    ABSENT = "absent"
    UNKNOWN = "unknown"


class Lab(ABC, Generic[OptionsT]):
    Options: ClassVar[type[Section]] = Section
    """The keys that may stand beside `plugin` in [lab]."""

    simulation: ClassVar[str | None] = None
    """If results are not measurements, a sentence that says what they are. Shown wherever they are."""

    attended: ClassVar[bool] = False
    """People do the work, so `run` returns when it would have to wait for them."""

    one_at_a_time: ClassVar[bool] = False
    """Each experiment is a hand-over of its own."""

    resend_is_safe = False
    """A hand-over sent twice cannot run a physical experiment twice."""

    def __init__(self, setting: Setting, options: OptionsT) -> None:
        """Raise InputError for a setting that the lab cannot serve. Start nothing here."""
        self.setting, self.options = setting, options

    def connect(self) -> None:
        """Called at the start of each step. What fails here fails before anything is in doubt."""

    @abstractmethod
    def submit(self, handover: Handover) -> Receipt:
        """Called only after the intent to send has been committed."""

    def look_up(self, handover: Handover) -> Presence:
        """Asked about a hand-over that has no receipt. A lab that may have forgotten answers UNKNOWN."""
        return Presence.UNKNOWN

    def collect(self) -> Iterable[Delivery]:
        """The results that are ready and not yet acknowledged. Delivering some twice is harmless."""
        return ()

    def acknowledge(self, delivery: Delivery, problems: Sequence[str]) -> None:
        """Called after the commit. `problems` says why some or all of the delivery was not taken in."""

    def advice(self, awaited: Sequence[str]) -> str | None:
        """What `status` tells the people of an attended lab to do, given the receipts that still await results."""
        return None

    @classmethod
    def answers_later(cls) -> bool:
        """Whether a result that did not come with the receipt can still be collected."""
        return cls.collect is not Lab.collect
