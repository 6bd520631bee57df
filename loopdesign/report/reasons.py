"""One plain sentence on why an experiment was proposed, from what was stored at the time."""

from loopdesign.domain.records import Experiment, Role
from loopdesign.report.display import Prediction, listed, percent, with_unit
from loopdesign.report.snapshot import Snapshot
from loopdesign.report.why import Why

_LONG_SHOT = 0.05
_BY_METHOD = {
    "maximin": "Chosen to fill the space, far from the other experiments; no model had a say.",
    "sobol": "Chosen to fill the space evenly, by a Sobol sequence; no model had a say.",
    "latin-hypercube": "Chosen to spread each parameter over its range, by a Latin hypercube; no model had a say.",
    "factorial": "Chosen to cover the space, starting from a full factorial design; no model had a say.",
    "d-optimal": "Chosen to measure each parameter's effect precisely, by a D-optimal design; no results had a say.",
    "ax": "Suggested by Ax's planner, and moved to the nearest experiment on offer that had not been tried.",
    "prior": "Chosen from what the prior data favour, which this lab's results have yet to test.",
}


def reason(view: Snapshot, experiment: Experiment, predicted: dict[str, Prediction]) -> str:
    original = experiment.repeats or "an earlier experiment"
    match experiment.role:
        case Role.CONTROL:
            return "The reference, run in every batch so that drift is not read as chemistry."
        case Role.ADDED:
            return "Added or edited by a person; no model had a say."
        case Role.REPLICATE:
            return f"A replicate of {original}, to show how much one recipe varies from run to run."
        case Role.RETRY:
            return f"A second try at {original}, which an equipment failure spoilt."
        case Role.CONFIRMATION:
            return f"Repeats the winner, {original}, to confirm that its result was not luck."
        case Role.EXPLOIT | Role.EXPLORE:
            aims = {name: predicted[name] for name in view.spec.objectives if name in predicted}
            if len(view.spec.objectives) > 1 and aims:
                return _for_several(view, experiment, aims)
            return _for_one(view, experiment, *aims.popitem()) if aims else "Chosen for an objective since dropped."
    return _BY_METHOD.get(view.account["method"], f"Chosen by the method {view.account['method']}.")


def with_grounds(sentence: str, experiment: Experiment, why: Why) -> str:
    """The reason for a model's pick, with what speaks for it and whether it leaves the data."""
    grounds = [f"{why.main_asset} counts most in its favour"] * bool(why.main_asset)
    grounds += ["it lies outside the data"] * bool(why.outside)
    picked = experiment.role in (Role.EXPLOIT, Role.EXPLORE)
    return f"{sentence.removesuffix('.')}; {', but '.join(grounds)}." if picked and grounds else sentence


def _for_one(view: Snapshot, experiment: Experiment, name: str, prediction: Prediction) -> str:
    objective, chance = view.spec.objectives[name], (experiment.forecast or {}).get("chance_of_best")
    beside = "" if objective.value is None else f" (the target is {with_unit(f'{objective.value:g}', objective.unit)})"
    if chance is not None and chance < _LONG_SHOT:
        return (
            f"A long shot, chosen because the search found nothing better for this slot: {name} is predicted at "
            f"{prediction.text}{beside}, and its chance to beat the best is {percent(chance)}."
        )
    if experiment.role == Role.EXPLOIT:
        odds = (
            ""
            if chance is None or view.spec.outcomes
            else f", and puts its chance to beat the best at {percent(chance)}"
        )
        return f"Chosen for its prediction: the model expects {name} of {prediction.text}{beside}{odds}."
    reach = {"max": f"as high as {prediction.at(1)}", "min": f"as low as {prediction.at(-1)}"}
    return (
        f"Chosen because the model is unsure here: it expects {name} of {prediction.text}, but it could be "
        f"{reach.get(objective.goal, f'anywhere from {prediction.at(-1)} to {prediction.at(1)}')}{beside}."
    )


def _for_several(view: Snapshot, experiment: Experiment, aims: dict[str, Prediction]) -> str:
    expected = listed([f"{name} {prediction.text}" for name, prediction in aims.items()])
    gain = "raise the weighted score" if view.spec.weighted else "extend the Pareto front"
    if experiment.role == Role.EXPLOIT:
        return f"Chosen for its prediction: at {expected} it may {gain}."
    return f"Chosen because the model is unsure here: it expects {expected}, but a better result could {gain}."
