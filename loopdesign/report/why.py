"""Why one proposal is predicted as it is, and the reasons to doubt that."""

from dataclasses import dataclass, field

from loopdesign.domain.records import Experiment
from loopdesign.domain.spec import Spec
from loopdesign.explanation.findings import Factor, Findings, Novelty, ResultFindings
from loopdesign.report.display import Prediction, listed, with_unit
from loopdesign.report.factors import Bar, factor_name, level_text, number_format, setting_text

_MOST_BARS = 6
_MODEL_NAMES = {"gp": "GP", "sparse gp": "sparse GP", "gnn": "GNN"}


@dataclass(frozen=True)
class Attribution:
    """`baseline` and the `bars` add up to `total`. `means` has each kind of model's prediction.

    It is `disputed` if they differ by more than the interval's half-width, and more than any of them usually errs.
    """

    baseline: Bar
    bars: list[Bar]
    total: Bar
    means: list[Bar]
    disputed: bool


@dataclass(frozen=True)
class Why:
    """`outside` has the ways in which the proposal leaves the data: None if that was not looked into."""

    attributions: dict[str, Attribution] = field(default_factory=dict)
    outside: list[str] | None = None
    main_asset: str | None = None


def model_name(surrogate: str) -> str:
    return _MODEL_NAMES.get(surrogate, surrogate)


def gather_why(spec: Spec, findings: Findings, experiment: Experiment, predicted: dict[str, Prediction]) -> Why:
    attributions = {
        name: _attribution(spec, found, experiment, predicted[name])
        for name, found in findings.results.items()
        if experiment.id in found.contributions and name in predicted
    }
    novelty = findings.novelty.get(experiment.id)
    outside = _outside(spec, novelty, experiment) if novelty else None
    return Why(attributions, outside, _main_asset(spec, findings, experiment))


def _attribution(spec: Spec, found: ResultFindings, experiment: Experiment, prediction: Prediction) -> Attribution:
    shares = [(setting_text(spec, factor, experiment.planned), v) for factor, v in found.contributions[experiment.id]]
    if len(shares) > _MOST_BARS + 1:
        shares[_MOST_BARS:] = [(f"{len(shares) - _MOST_BARS} others", sum(v for _, v in shares[_MOST_BARS:]))]
    # One format for the whole batch, so that its cards can be compared.
    style = number_format(value for each in found.contributions.values() for _, value in each)

    def level(label: str, value: float) -> Bar:
        return Bar(label, value, with_unit(format(value, style), prediction.unit))

    means = [level(model_name(opinion.surrogate), opinion.means[experiment.id]) for opinion in found.opinions]
    spread = max(mean.value for mean in means) - min(mean.value for mean in means)
    return Attribution(
        level("average experiment", found.baseline),
        [Bar(label, value, format(value, f"+{style}")) for label, value in shares],
        level("predicted", means[0].value),
        means,
        spread > max(prediction.margin, *(opinion.rmse for opinion in found.opinions)),
    )


def _main_asset(spec: Spec, findings: Findings, experiment: Experiment) -> str | None:
    """The setting that does most for a single objective that is to be high or low."""
    (name, objective), *others = spec.objectives.items()
    if others or objective.goal == "target" or name not in findings.results:
        return None
    shares = findings.results[name].contributions.get(experiment.id, [])
    factor = next((factor for factor, value in shares if objective.utility(value) > 0), None)
    return setting_text(spec, factor, experiment.planned) if factor and len(shares) > 1 else None


def _outside(spec: Spec, novelty: Novelty, experiment: Experiment) -> list[str]:
    def label(factor: Factor) -> str:
        return factor_name(spec, factor) if factor.component else setting_text(spec, factor, experiment.planned)

    ways = [
        f"{setting_text(spec, factor, experiment.planned)} is beyond what was tried, which ends at "
        f"{level_text(spec, factor, edge)}"
        for factor, edge in novelty.beyond
        if edge is not None
    ]
    if new := [label(factor) for factor, edge in novelty.beyond if edge is None]:
        ways.insert(0, f"no result yet with {listed(new)}")
    return ways + ["it is further from every result than results are from each other"] * novelty.remote
