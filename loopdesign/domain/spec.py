"""What campaign.toml may hold. docs/spec.md describes each key."""

import math
import re
from functools import cached_property
from typing import Any, Literal, Self

from pydantic import ConfigDict, Field, NonNegativeFloat, PositiveFloat, PositiveInt, field_validator, model_validator

from loopdesign.domain.errors import suggestion
from loopdesign.domain.molecules import canonical_smiles
from loopdesign.domain.parameters import Category, Column, Composition, Molecule, Number, Parameter, Section, Structure
from loopdesign.domain.records import Values, show_value

MAX_BATCH = 5000
RESERVED_NAMES = ("id", "batch", "status", "notes")


class Measured(Column):
    """Something that the lab reports."""

    error: PositiveFloat | None = None
    error_column: str | None = None
    detection_limit: PositiveFloat | None = None


class Objective(Measured):
    goal: Literal["max", "min", "target"] = "max"
    value: float | None = None
    weight: PositiveFloat | None = None
    worst: float | None = None

    def utility(self, value: Any) -> Any:
        """A result (or an array or tensor of them) turned so that more is better."""
        if self.value is not None:
            return -abs(value - self.value)
        return value if self.goal == "max" else -value

    @model_validator(mode="after")
    def _check(self) -> Self:
        if (self.goal == "target") != (self.value is not None):
            raise ValueError('goal = "target" and `value` go together. Give both or neither')
        return self


class Outcome(Measured):
    at_least: float | None = None
    at_most: float | None = None

    @property
    def limits(self) -> tuple[float, float]:
        return (
            -math.inf if self.at_least is None else self.at_least,
            math.inf if self.at_most is None else self.at_most,
        )

    @model_validator(mode="after")
    def _check(self) -> Self:
        low, high = self.limits
        if low >= high:
            raise ValueError(f"`at_least` ({low:g}) is not below `at_most` ({high:g}). Leave room between them")
        return self


class Constraint(Section):
    rule: str | None = Field(default=None, min_length=1)
    forbid: str | None = Field(default=None, min_length=1)
    when: str | None = Field(default=None, min_length=1, alias="if")

    @model_validator(mode="after")
    def _check(self) -> Self:
        if (self.rule is None) == (self.forbid is None):
            raise ValueError("give either `rule` or `forbid`")
        return self


class Limit(Section):
    parameter: str
    value: str | None = None
    at_most: int = Field(ge=0)


class Diversity(Section):
    min_distance: float = Field(default=0.0, ge=0, le=1)
    limits: list[Limit] = Field(default_factory=list)
    clusters: bool | PositiveInt = False


class Design(Section):
    first: Literal["maximin", "sobol", "latin-hypercube", "factorial", "d-optimal"] = "maximin"
    levels: int = Field(default=2, ge=2, le=100)
    replicates: PositiveInt = 1
    reference: dict[str, float | str | dict[str, NonNegativeFloat]] | None = None
    randomise: bool = True
    positions: list[str] | Literal[6, 12, 24, 48, 96, 384, 1536] | None = None


class Cost(Section):
    rule: str | None = Field(default=None, min_length=1)
    column: str | None = Field(default=None, min_length=1)
    unit: str | None = None
    budget: PositiveFloat | None = None
    aware: bool = True

    @model_validator(mode="after")
    def _check(self) -> Self:
        if (self.rule is None) == (self.column is None):
            raise ValueError("give either `rule` or `column`")
        return self


class Stop(Section):
    target: dict[str, float] = Field(default_factory=dict)
    no_gain_batches: PositiveInt | None = None
    min_expected_gain: PositiveFloat | None = None
    confirm: int = Field(default=0, ge=0)


class TableFile(Section):
    """A table on disk, or a public one named by its address and checksum."""

    file: str
    url: str | None = None
    sha256: str | None = None
    obtain: str | None = None
    sheet: str | None = None
    skip_rows: list[PositiveInt] = Field(default_factory=list)
    encoding: str | None = None
    decimal: Literal[".", ","] | None = None

    @field_validator("sha256")
    @classmethod
    def _check_checksum(cls, given: str | None) -> str | None:
        if given is not None and not re.fullmatch("[0-9a-fA-F]{64}", given):
            raise ValueError(f'found "{given}", expected the 64 hexadecimal digits of a SHA-256')
        return given and given.lower()

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.url and not self.sha256:
            raise ValueError("found `url` without `sha256`. Add the file's checksum")
        return self


class History(TableFile):
    role: Literal["own", "prior"] = "own"


class Weighing(Section):
    precursors: str
    sample_mass: PositiveFloat
    parameter: str | None = None
    support: str | None = None
    encoding: str | None = None


class Model(Section):
    surrogate: Literal["auto", "gp", "forest", "random-forest", "boosted", "blend", "gnn"] = "auto"
    drift: str | None = None
    device: Literal["auto", "cpu", "cuda"] = "auto"
    block: Literal["auto", "dmpnn", "gin", "transformer", "schnet", "schnet-gin", "clofnet"] = "auto"
    members: int = Field(default=5, ge=2, le=32)
    epochs: int = Field(default=30, ge=1, le=10_000)
    readout: Literal["graph", "site", "pair"] | None = None
    planner: Literal["loopdesign", "ax"] = "loopdesign"


class Cluster(Section):
    scheduler: str | None = Field(default=None, min_length=1)


class Store(Section):
    url: str | None = Field(default=None, min_length=1)
    name: str | None = Field(default=None, min_length=1)


class LabSettings(Section):
    """The plugin checks the keys that are not listed here."""

    model_config = ConfigDict(extra="allow")
    plugin: str = "sheet"
    capacity: PositiveInt | None = None
    review: bool = False
    timeout: float | None = Field(default=None, gt=0, le=1e6)
    deadline_hours: float | None = Field(default=None, gt=0, le=1e6)
    retries: int = Field(default=5, ge=0)
    max_failures: PositiveInt = 3
    poll_seconds: float = Field(default=1.0, gt=0, le=1e6)


class Spec(Section):
    name: str = Field(min_length=1)
    seed: int = Field(default=0, ge=0)
    batch_size: int = Field(default=8, ge=1, le=MAX_BATCH)
    budget: PositiveInt | None = None
    parameters: dict[str, Parameter] = Field(min_length=1)
    objectives: dict[str, Objective] = Field(min_length=1, max_length=4)
    outcomes: dict[str, Outcome] = Field(default_factory=dict)
    constraints: list[Constraint] = Field(default_factory=list)
    diversity: Diversity = Diversity()
    design: Design = Design()
    cost: Cost | None = None
    stop: Stop = Stop()
    candidates: TableFile | None = None
    history: list[History] = Field(default_factory=list)
    weighing: Weighing | None = None
    model: Model = Model()
    lab: LabSettings = LabSettings()
    store: Store = Store()
    cluster: Cluster = Cluster()

    @cached_property
    def results(self) -> dict[str, Measured]:
        return {**self.objectives, **self.outcomes}

    @cached_property
    def compositions(self) -> dict[str, Composition]:
        return {name: p for name, p in self.parameters.items() if isinstance(p, Composition)}

    @cached_property
    def structures(self) -> dict[str, Structure]:
        return {name: p for name, p in self.parameters.items() if isinstance(p, Structure)}

    @cached_property
    def has_graphs(self) -> bool:
        return not all(isinstance(parameter, Number | Category) for parameter in self.parameters.values())

    @cached_property
    def sweeps(self) -> dict[str, list[float]]:
        return {name: p.sweep for name, p in self.parameters.items() if isinstance(p, Number) and p.sweep}

    @cached_property
    def tests_per_sample(self) -> int:
        return math.prod(map(len, self.sweeps.values()))

    @cached_property
    def weighted(self) -> bool:
        return len(self.objectives) > 1 and any(o.weight for o in self.objectives.values())

    @cached_property
    def implied(self) -> dict[str, float | str]:
        """The values that a table may leave out: a parameter's `blank`, or else its `fixed`."""
        fixed = {name: getattr(parameter, "fixed", None) for name, parameter in self.parameters.items()}
        return {name: value for name, value in fixed.items() if value is not None} | self.blanks

    @cached_property
    def blanks(self) -> dict[str, float | str]:
        """What a blank or missing cell means, for the parameters that say."""
        given = {name: p for name, p in self.parameters.items() if not isinstance(p, Composition)}
        return {
            name: p.names.get(p.blank, p.blank) if isinstance(p, Molecule) else p.blank
            for name, p in given.items()
            if p.blank is not None
        }

    @cached_property
    def reference(self) -> Values:
        """The control's values as the record holds them."""
        values: Values = {}
        for name, value in (self.design.reference or {}).items():
            parameter = self.parameters[name]
            if isinstance(parameter, Molecule):
                value = parameter.names.get(str(value), value)
            if isinstance(value, dict):
                value = {component: amount for component, amount in value.items() if amount}
            values[name] = show_value(value) if isinstance(parameter, Category) else value
        return values

    def _check_reference(self) -> None:
        for name, parameter in self.parameters.items() if self.design.reference else ():
            value, key = self.reference.get(name), f"design.reference.{name}"
            if parameter.shared or name in self.sweeps:
                if value is not None:
                    raise ValueError(f"{key}: the reference runs at the same {name} as the others. Remove it")
            elif isinstance(parameter, Structure):
                raise ValueError(
                    f"design.reference: a campaign over structures, as {name} is, cannot have one. Remove it"
                )
            elif value is None and getattr(parameter, "fixed", None) is None:
                raise ValueError(f"{key}: missing. Add it")
            elif isinstance(parameter, Composition) and not isinstance(value, dict):
                raise ValueError(f"{key}: found {value!r}, expected amounts such as {{Mn = 72, Li = 28}}")
            elif isinstance(parameter, Number) and not isinstance(value, float | None):
                raise ValueError(f"{key}: found {value!r}, expected a number")
            elif isinstance(parameter, Molecule) and canonical_smiles(str(value)) is None:
                raise ValueError(f"{key}: found {value!r}, expected SMILES or one of the parameter's names")

    @model_validator(mode="after")
    def _check(self) -> Self:
        self._check_names()
        self._check_offers()
        self._check_links()
        self._check_reference()
        self._check_batch()
        return self

    def _check_names(self) -> None:
        owners: dict[str, str] = {}
        for section in ("parameters", "objectives", "outcomes"):
            for name, entry in getattr(self, section).items():
                key = f"{section}.{name}"
                if name in RESERVED_NAMES or not name or name != name.strip():
                    raise ValueError(f'{key}: "{name}" cannot be a name here. Rename it')
                slots = [heading for slot in getattr(entry, "slots", ()) for heading in slot]
                for heading in filter(None, [name, entry.column, entry.formerly, *slots]):
                    if owners.setdefault(heading, key) != key:
                        raise ValueError(f'{key}: "{heading}" already names {owners[heading]}. Rename one')

    def _check_offers(self) -> None:
        if self.candidates:
            return
        for name, parameter in self.parameters.items():
            match parameter:
                case Number() if not (parameter.range or parameter.listed):
                    missing = "`range`, `values` or `fixed`"
                case Category() | Molecule() if not parameter.values:
                    missing = "`values`"
                case Composition() if parameter.total is None:
                    missing = "`total`"
                case Structure():
                    raise ValueError(f"parameters.{name}: structures come from a [candidates] file. Add one")
                case _:
                    continue
            raise ValueError(f"parameters.{name}: found no {missing}. Add it, or a [candidates] table")

    def _check_links(self) -> None:
        def known(key: str, name: str, names: Any) -> None:
            if name not in names:
                raise ValueError(f'{key}: found "{name}". {suggestion(name, names)}')

        for limit in self.diversity.limits:
            known("diversity.limits.parameter", limit.parameter, self.parameters)
        for name in self.stop.target:
            known("stop.target", name, self.objectives)
        for name in self.design.reference or ():
            known("design.reference", name, self.parameters)
        if self.weighing:
            if not self.compositions:
                raise ValueError("weighing: there is no composition parameter to weigh out. Add one")
            if self.weighing.parameter:
                known("weighing.parameter", self.weighing.parameter, self.compositions)
        if self.weighted and (bare := [name for name, o in self.objectives.items() if not o.weight]):
            raise ValueError(f"objectives.{bare[0]}: found no `weight`. Give every objective one, or none")
        if self.model.surrogate == "gnn" and not self.has_graphs:
            raise ValueError('model.surrogate: "gnn" needs a molecule, structure or composition. Use "auto"')
        if self.cost and self.cost.column and not self.candidates:
            raise ValueError("cost.column: needs a [candidates] table that has the column. Or give a `rule`")

    def _check_batch(self) -> None:
        tests, design = self.tests_per_sample, self.design
        if self.batch_size % tests:
            raise ValueError(
                f"batch_size: found {self.batch_size}, but each sample is tested {tests} times. "
                f"Use a multiple of {tests}"
            )
        samples = self.batch_size // tests
        if design.replicates + bool(design.reference) > samples:
            raise ValueError(
                f"batch_size: {self.batch_size} leaves no room for a new recipe beside the replicates and "
                "reference in [design]. Raise it"
            )
        positions = design.positions
        if isinstance(positions, list) and len(set(positions)) < len(positions):
            raise ValueError("design.positions: a name is there twice. Keep one of each")
        places = len(positions) if isinstance(positions, list) else positions
        if places is not None and places < samples:
            raise ValueError(f"design.positions: found {places} for {samples} samples in a batch. Add more")
