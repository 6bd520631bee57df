"""The models set against each other and against held-out results, and the results that they cannot believe."""

from dataclasses import dataclass

from loopdesign.explanation.findings import Findings, HeldOut
from loopdesign.report.display import Prediction, Shown, figure, with_unit
from loopdesign.report.snapshot import Snapshot
from loopdesign.report.why import model_name


@dataclass(frozen=True)
class Contender:
    """One kind of model's errors on held-out results."""

    result: str
    model: str
    chose: bool
    rows: int
    rmse: float
    rmse_of_mean: float
    coverage_90: float
    error: str
    error_of_mean: str


@dataclass(frozen=True)
class Suspect:
    shown: Shown
    result: str
    expected: Prediction


@dataclass(frozen=True)
class Scrutiny:
    contenders: list[Contender]
    held_out: dict[str, list[HeldOut]]
    suspects: list[Suspect]


def gather_scrutiny(then: Snapshot, findings: Findings, now: Snapshot) -> Scrutiny:
    """A suspect that has been corrected or retracted by `now` is one no more."""
    contenders, suspects = [], []
    for name, found in findings.results.items():
        unit = then.spec.results[name].unit
        for place, each in enumerate(found.opinions):
            scores = each.rows, each.rmse, each.rmse_of_mean, each.coverage_90
            texts = with_unit(figure(each.rmse), unit), with_unit(figure(each.rmse_of_mean), unit)
            contenders.append(Contender(name, model_name(each.surrogate), place == 0, *scores, *texts))
        for odd in found.suspects:
            was, today = then.record.by_id[odd.id], now.record.by_id[odd.id]
            if today.informative and len(today.superseded) == len(was.superseded):
                expected = Prediction.of({"mean": odd.mean, "sd": odd.sd}, unit)
                suspects.append(Suspect(Shown.of(then.spec, was), name, expected))
    return Scrutiny(contenders, {name: found.held_out for name, found in findings.results.items()}, suspects)
