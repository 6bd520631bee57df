"""What an expected gain is measured in, and when it says nothing."""

from loopdesign.domain.records import Batch
from loopdesign.domain.spec_file import parse_spec
from loopdesign.report.display import figure, with_unit
from loopdesign.report.snapshot import Snapshot

_NEGLIGIBLE = 1e-3


def lacks_a_best(view: Snapshot, batch: Batch | None) -> bool:
    """Whether the models held that no result met the limits of the time.

    The planner then counts from below the worst result, which ranks proposals well but is no gain over anything.
    """
    predicted = batch.account.get("best_predicted", {}).get("results", {}) if batch else {}
    if not batch or len(predicted) < 2:
        return False
    limits = {view.record.renames.get(n, n): o.limits for n, o in parse_spec(batch.spec_text).outcomes.items()}
    return any(not low <= predicted[name]["mean"] <= high for name, (low, high) in limits.items() if name in predicted)


def gain_measure(view: Snapshot) -> tuple[str, str | None]:
    """What expected improvement is of, and its unit. An objective without a model has no part in it."""
    models, objectives = view.by_result(view.account, "models"), list(view.spec.objectives)
    modelled = [name for name in objectives if name in models] or objectives
    if view.spec.weighted:
        return "weighted score", None
    if len(modelled) != 1:
        return "hypervolume", None
    objective = view.spec.objectives[modelled[0]]
    return ("nearness to the target" if objective.goal == "target" else modelled[0]), objective.unit


def brief_gain(view: Snapshot, gain: float) -> str:
    """One that is tiny beside the spread of the results is not given as a number."""
    name, unit = gain_measure(view)
    spread = view.by_result(view.account, "models").get(name, {}).get("rmse_of_mean", 0.0)
    return "next to nothing" if gain < _NEGLIGIBLE * spread else with_unit(figure(gain, 2), unit)
