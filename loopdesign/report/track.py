"""The track record: predictions as stored against what was then measured, and what each batch gained."""

import math
from collections import defaultdict
from dataclasses import dataclass
from statistics import fmean

from loopdesign.domain.records import Experiment
from loopdesign.report.display import Prediction, predictions
from loopdesign.report.snapshot import Snapshot

_UNLIKELY = 0.01


@dataclass(frozen=True)
class Outturn:
    """`guess` is the mean of the results before its batch."""

    id: str
    batch: int
    predicted: Prediction
    measured: float
    guess: float


@dataclass(frozen=True)
class Score:
    count: int
    inside: int
    rmse: float
    rmse_of_mean: float

    @classmethod
    def of(cls, outturns: list[Outturn]) -> "Score":
        return cls(
            len(outturns),
            sum(each.predicted.holds(each.measured) for each in outturns),
            math.sqrt(fmean((each.predicted.mean - each.measured) ** 2 for each in outturns)),
            math.sqrt(fmean((each.guess - each.measured) ** 2 for each in outturns)),
        )

    @property
    def too_sure(self) -> bool:
        """Whether so few inside their 90% intervals is more than bad luck, and more than a slight miss."""
        from scipy.special import bdtr

        return self.inside < 0.8 * self.count and bool(bdtr(self.inside, self.count, 0.9) < _UNLIKELY)


@dataclass(frozen=True)
class Track:
    outturns: list[Outturn]
    overall: Score
    by_batch: dict[int, Score]


def exact_result(experiment: Experiment, name: str) -> float | None:
    """A reading beyond a limit of detection has no value to set against an interval."""
    exact = any(reading.value is not None and not reading.bound for reading in experiment.readings.get(name, ()))
    return experiment.result(name) if exact and experiment.informative else None


def gather_tracks(view: Snapshot) -> dict[str, Track]:
    """By result, for those that have been measured after a prediction."""
    return {name: track for name in view.spec.results if (track := _track(view, name))}


def _track(view: Snapshot, name: str) -> Track | None:
    total, count = 0.0, 0
    guesses: dict[int, float] = {}
    by_batch: dict[int, list[Outturn]] = defaultdict(list)
    for experiment in view.measured:
        if (measured := experiment.result(name)) is None:
            continue
        if experiment.batch and count:
            guess = guesses.setdefault(experiment.batch, total / count)
            predicted = predictions(view.spec, view.by_result(experiment.forecast)).get(name)
            if predicted and exact_result(experiment, name) is not None:
                by_batch[experiment.batch].append(Outturn(experiment.id, experiment.batch, predicted, measured, guess))
        total, count = total + measured, count + 1
    if not (outturns := [each for batch in by_batch.values() for each in batch]):
        return None
    return Track(outturns, Score.of(outturns), {number: Score.of(each) for number, each in by_batch.items()})
