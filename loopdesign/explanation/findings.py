"""What explaining a batch finds: plain data, which can be kept as JSON and read without torch."""

from dataclasses import dataclass, field

Level = float | str
"""A number, a component's amount, a category or a molecule."""


@dataclass(frozen=True)
class Factor:
    """A parameter, or one component of a composition."""

    parameter: str
    component: str | None = None


@dataclass(frozen=True)
class Dependence:
    """The average prediction with a factor set to each level."""

    factor: Factor
    levels: list[Level]
    means: list[float]


@dataclass(frozen=True)
class Interaction:
    """`means` has a row for each level of the first factor, with None where the two amounts do not fit together."""

    factors: tuple[Factor, Factor]
    strength: float
    levels: tuple[list[Level], list[Level]]
    means: list[list[float | None]]


@dataclass(frozen=True)
class ComponentEffect:
    """How much higher the experiments that hold it are predicted than the same ones without it."""

    factor: Factor
    tried: int
    effect: float | None


@dataclass(frozen=True)
class Opinion:
    """One kind of model: its errors on held-out results, and its mean for each proposal, by id."""

    surrogate: str
    rows: int
    rmse: float
    rmse_of_mean: float
    coverage_90: float
    means: dict[str, float]


@dataclass(frozen=True)
class HeldOut:
    """A result beside its prediction from the other results."""

    id: str
    measured: float
    mean: float
    sd: float


@dataclass(frozen=True)
class ResultFindings:
    """For each proposal, by id, `baseline` and its `contributions` add up to its prediction."""

    baseline: float
    contributions: dict[str, list[tuple[Factor, float]]]
    importance: list[tuple[Factor, float]]
    dependence: list[Dependence]
    interactions: list[Interaction]
    components: list[ComponentEffect]
    opinions: list[Opinion]
    held_out: list[HeldOut]
    suspects: list[HeldOut]


@dataclass(frozen=True)
class Novelty:
    """How a proposal lies outside the data. `beyond` has each factor's nearest tried level, None if it is new.

    `likest` is the id of the nearest result, with each parameter weighed by its importance.
    """

    beyond: list[tuple[Factor, float | None]]
    remote: bool
    likest: str


@dataclass(frozen=True)
class Layout:
    """Experiments' first principal components, by id, and each component's share of the variance."""

    places: dict[str, list[float]]
    shares: list[float]


@dataclass(frozen=True)
class Findings:
    results: dict[str, ResultFindings] = field(default_factory=dict)
    novelty: dict[str, Novelty] = field(default_factory=dict)
    layout: Layout | None = None
    notes: list[str] = field(default_factory=list)
