"""Batch by batch: what each was expected to gain, what it brought, and how well it was predicted."""

from collections import defaultdict
from dataclasses import dataclass

from loopdesign.domain import standing
from loopdesign.domain.records import Experiment
from loopdesign.report.display import result_text
from loopdesign.report.gains import brief_gain, lacks_a_best
from loopdesign.report.snapshot import Snapshot
from loopdesign.report.track import Track

_MOST_ROUNDS = 20


@dataclass(frozen=True)
class Round:
    """`on_top` is how many of its experiments are among the best now, and `inside` counts by result."""

    batch: int
    results: int
    expected_gain: str | None
    best: dict[str, str]
    on_top: int
    inside: dict[str, str]


def gather_rounds(view: Snapshot, tracks: dict[str, Track]) -> list[Round]:
    """The latest batches."""
    spec = view.spec
    measured: dict[int | None, list[Experiment]] = defaultdict(list)
    for experiment in view.measured:
        measured[experiment.batch].append(experiment)
    rounds = []
    for batch in view.record.batches[-_MOST_ROUNDS:]:
        members, gain, best = measured[batch.number], batch.account.get("expected_gain"), {}
        allowed = [e for e, meets in zip(members, standing.meets_outcomes(spec, members), strict=True) if meets]
        for name, objective in spec.objectives.items():
            if known := [experiment for experiment in allowed if name in experiment.readings]:
                best[name] = result_text(spec, max(known, key=lambda e: objective.utility(e.result(name))), name)
            elif members and not allowed:
                best[name] = "none within limits"
        scores = {name: score for name, track in tracks.items() if (score := track.by_batch.get(batch.number))}
        rounds.append(
            Round(
                batch.number,
                len(members),
                brief_gain(view, gain) if gain and not lacks_a_best(view, batch) else None,
                best,
                sum(experiment.batch == batch.number for experiment in view.best),
                {name: f"{score.inside} of {score.count}" for name, score in scores.items()},
            )
        )
    return rounds
