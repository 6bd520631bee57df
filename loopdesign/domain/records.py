"""Experiments, the facts recorded about them, and the state that those facts add up to."""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from enum import StrEnum
from statistics import fmean
from typing import Any, Literal, NamedTuple

from loopdesign.domain.structures import structure_label

Amounts = dict[str, float]
Value = float | str | Amounts | None
Values = dict[str, Value]
Origin = Literal["proposed", "history", "prior", "outside"]


class Reading(NamedTuple):
    """One measurement. With a `bound` the truth lies beyond `value`, which is None if no limit was given."""

    value: float | None
    error: float | None = None
    bound: Literal["", "<", ">"] = ""

    def __str__(self) -> str:
        if self.value is None:
            return "n.d."
        return f"{self.bound}{self.value:.12g}" + (f" ± {self.error:.12g}" if self.error else "")

    @property
    def estimate(self) -> float:
        """The value, or half the limit for a reading below the limit of detection."""
        value = self.value or 0.0
        return value / 2 if self.bound == "<" and value > 0 else value

    def agrees_with(self, other: "Reading") -> bool:
        return self.bound == other.bound and same_value(self.value, other.value)


class Status(StrEnum):
    IN_REVIEW = "awaiting review"
    PROPOSED = "proposed"
    IN_DOUBT = "in doubt"
    PENDING = "pending"
    PARTIAL = "partial"
    DONE = "done"
    NO_RESULT = "no result"
    FAILED = "failed"
    EQUIPMENT = "equipment"
    CANCELLED = "cancelled"
    REJECTED = "rejected"
    RETRACTED = "retracted"


UNSENT = (Status.IN_REVIEW, Status.PROPOSED)
IN_THE_LAB = (*UNSENT, Status.PENDING)
"""Those that hold one of the lab's slots."""
AWAITED = (*IN_THE_LAB, Status.IN_DOUBT)
VOID = (Status.FAILED, Status.EQUIPMENT, Status.RETRACTED)
"""Readings that come with one of these do not count."""


class Role(StrEnum):
    DESIGN = "design"
    EXPLOIT = "exploit"
    EXPLORE = "explore"
    REPLICATE = "replicate"
    CONTROL = "control"
    RETRY = "retry"
    CONFIRMATION = "confirmation"
    ADDED = "added"


class Kind(StrEnum):
    """The kinds of fact. Stores hold these words, so they never change, and a new one needs a new revision."""

    HELD = "held"
    APPROVED = "approved"
    REJECTED = "rejected"
    ADDED = "added"
    INTENT = "intent"
    RECEIPT = "receipt"
    UNSENT = "unsent"
    LOST = "lost"
    WITHDRAWN = "withdrawn"
    CLAIMED = "claimed"
    MEASURED = "measured"
    ACTUAL = "actual"
    NOTE = "note"
    CARRIED = "carried"
    CONFLICT = "conflict"
    FAILED = "failed"
    EQUIPMENT = "equipment"
    CANCELLED = "cancelled"
    CORRECTED = "corrected"
    RETRACTED = "retracted"
    RESTORED = "restored"
    RECLASSIFIED = "reclassified"


class Fact(NamedTuple):
    experiment: str
    kind: Kind
    data: dict[str, Any]


@dataclass(slots=True, kw_only=True)
class Experiment:
    """One test of one catalyst or material.

    The fields down to `forecast` are stored once. The others are what its facts add up to. `rivals` are the
    unsettled values on offer against the recorded ones, and `conflicts` has the latest of each name. `superseded`
    has what corrections overruled and `verdicts` every one ever given, so that an old file changes nothing.
    """

    id: str
    origin: Origin
    planned: Values
    batch: int | None = None
    role: str | None = None
    sample: str | None = None
    repeats: str | None = None
    position: str | None = None
    cost: float | None = None
    source: str | None = None
    source_row: int | None = None
    carried: dict[str, Any] = field(default_factory=dict)
    forecast: dict[str, Any] | None = None

    actual: Values = field(default_factory=dict)
    readings: dict[str, list[Reading]] = field(default_factory=dict)
    conflicts: dict[str, Any] = field(default_factory=dict)
    rivals: tuple[tuple[str, Any], ...] = ()
    superseded: tuple[tuple[str, Any], ...] = ()
    corrected_by_hand: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    review: Literal["held", "approved"] | None = None
    handover: dict[str, Any] | None = None
    receipt: str | None = None
    claim: tuple[str, str] | None = None
    lost: str | None = None
    withdrawn: bool = False
    verdicts: tuple[Status, ...] = ()
    verdict: Status | None = None
    retracted: bool = False
    late: bool = False

    @property
    def values(self) -> Values:
        """What was really made, as far as is known."""
        return {**self.planned, **self.actual} if self.actual else self.planned

    @property
    def informative(self) -> bool:
        return not self.retracted and self.verdict not in (Status.EQUIPMENT, Status.FAILED)

    @property
    def spent(self) -> bool:
        """Whether it counts against the budget."""
        return self.origin == "proposed" and self.verdict not in (Status.EQUIPMENT, Status.CANCELLED, Status.REJECTED)

    def result(self, name: str) -> float | None:
        readings = self.readings.get(name)
        if not readings:
            return None
        return readings[0].estimate if len(readings) == 1 else fmean(r.estimate for r in readings)

    def is_overdue(self, deadline_hours: float | None) -> bool:
        """Whether its first result has been due for longer than that. It is the only use of the clock."""
        if not deadline_hours or self.readings or "sent" not in (handover := self.handover or {}):
            return False
        return datetime.now(UTC) - datetime.fromisoformat(handover["sent"]) > timedelta(hours=deadline_hours)

    def overruled(self, name: str) -> list[Any]:
        """The values of a parameter, or the lists of readings of a result, that corrections set aside."""
        return [old for key, old in self.superseded if key == name]

    def status(self, expected: Collection[str]) -> Status:
        if self.retracted:
            return Status.RETRACTED
        if self.verdict:
            return self.verdict
        if self.readings:
            return Status.DONE if all(name in self.readings for name in expected) else Status.PARTIAL
        if self.origin != "proposed":
            return Status.NO_RESULT
        if self.receipt is not None:
            return Status.PENDING
        if self.handover:
            return Status.IN_DOUBT
        return Status.IN_REVIEW if self.review == "held" else Status.PROPOSED

    def apply(self, kind: Kind, data: Mapping[str, Any]) -> None:
        match kind:
            case Kind.HELD:
                self.review = "held"
            case Kind.APPROVED:
                self.review = "approved"
            case Kind.REJECTED:
                # If it is reinstated, an earlier approval no longer stands.
                self.verdict, self.review = Status.REJECTED, "held"
            case Kind.INTENT:
                self.handover = dict(data)
            case Kind.RECEIPT:
                self.receipt, self.lost = data["reference"], None
            case Kind.UNSENT:
                self.handover = self.receipt = self.lost = self.claim = None
            case Kind.CLAIMED:
                self.claim = data["robot"], data["key"]
            case Kind.LOST:
                self.receipt, self.lost = None, data["reason"]
            case Kind.WITHDRAWN:
                self.withdrawn = True
            case Kind.MEASURED:
                for name, readings in data["readings"].items():
                    self.readings.setdefault(name, []).extend(Reading(*reading) for reading in readings)
            case Kind.ACTUAL:
                self.actual.update(data["values"])
            case Kind.NOTE:
                self.notes += (data["text"],)
            case Kind.CARRIED:
                self.carried = {**self.carried, **data["columns"]}
            case Kind.CONFLICT:
                offered = {**data["values"], **_parsed(data["readings"])}
                self.conflicts.update(offered)
                self.rivals += tuple(offered.items())
            case Kind.FAILED | Kind.EQUIPMENT | Kind.CANCELLED:
                self.verdict = Status(kind)
                self.verdicts += (self.verdict,)
            case Kind.CORRECTED:
                self._correct(data["values"], _parsed(data["readings"]), by_hand="source" not in data)
            case Kind.RETRACTED:
                self.retracted = True
                self.verdicts += (Status.RETRACTED,)
            case Kind.RESTORED if self.retracted:
                self.retracted = False
            case Kind.RESTORED:
                self.verdict = None
            case Kind.RECLASSIFIED:
                self.origin = data["origin"]
        if data.get("late"):
            self.late, self.verdict = True, None

    def _correct(self, values: Values, readings: Mapping[str, list[Reading]], by_hand: bool) -> None:
        names = [*values, *readings]
        for name in names:
            before = self.readings.get(name) if name in readings else self.values.get(name)
            self.superseded += () if before is None else ((name, before),)
            self.conflicts.pop(name, None)
        self.superseded += tuple(rival for rival in self.rivals if rival[0] in names)
        self.rivals = tuple(rival for rival in self.rivals if rival[0] not in names)
        untouched = tuple(name for name in self.corrected_by_hand if name not in names)
        self.corrected_by_hand = (*untouched, *names) if by_hand else untouched
        self.actual.update(values)
        self.readings.update(readings)


def _parsed(stored: Mapping[str, Any]) -> dict[str, list[Reading]]:
    return {name: [Reading(*reading) for reading in readings] for name, readings in stored.items()}


@dataclass(frozen=True)
class Batch:
    """How a batch was chosen, and under which spec. docs/store.md lists the keys of `account`."""

    number: int
    entry: int
    at: str
    who: str
    account: dict[str, Any]
    spec_text: str


def same_value(first: Value, second: Value) -> bool:
    """Equality that forgives the digits a spreadsheet drops."""
    if isinstance(first, dict) and isinstance(second, dict):
        return all(same_value(first.get(name, 0.0), second.get(name, 0.0)) for name in {*first, *second})
    if isinstance(first, int | float) and isinstance(second, int | float):
        return math.isclose(first, second, rel_tol=1e-7)
    return first == second


def show_value(value: Value) -> str:
    """A value as people read it; a composition as "Mn 72, Li 28"."""
    if isinstance(value, dict):
        largest_first = sorted(value.items(), key=lambda item: (-item[1], item[0]))
        return ", ".join(f"{name} {amount:.10g}" for name, amount in largest_first) or "none"
    if isinstance(value, int | float):
        return f"{value:.12g}"
    return structure_label(value or "")
