"""An Ax client's JSON snapshot as a campaign folder: a spec, and the trials as its history.

The JSON is read as data. Ax's own loader would evaluate its expressions as Python, and needs the classes of any
custom metric or runner.
"""

import json
import logging
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd
import tomli_w

from loopdesign.domain.errors import InputError, counted, quoted, refusal
from loopdesign.domain.space import Space
from loopdesign.domain.spec import RESERVED_NAMES
from loopdesign.domain.spec_file import SPEC_FILE, parse_spec
from loopdesign.tables.writer import write_table, write_whole

log = logging.getLogger(__name__)
TRIALS_FILE = "ax-trials.csv"
_MOST_BYTES = 1 << 30
_WITH_RESULTS = ("COMPLETED", "EARLY_STOPPED")
_AWAITED = ("CANDIDATE", "STAGED", "RUNNING")
Json = dict[str, Any]


def import_ax(folder: Path, file: Path) -> None:
    for path in (folder / SPEC_FILE, folder / TRIALS_FILE):
        if path.exists():
            raise InputError(f"{path} exists already. It was left as it is. Import into a new folder.")
    if file.stat().st_size > _MOST_BYTES:
        raise InputError(f"{file.name} holds more than {_MOST_BYTES >> 30} GiB, which is too much to import.")
    try:
        snapshot = _Snapshot(json.loads(file.read_bytes())["experiment"], file)
        spec, trials = snapshot.spec(), list(snapshot.trials())
        text = tomli_w.dumps(spec | ({"history": [{"file": TRIALS_FILE}]} if trials else {}))
    except InputError:
        raise
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise InputError(
            f"{file.name} is not a snapshot as an Ax client's `save_to_json_file` writes it "
            f"({type(error).__name__}: {error})."
        ) from None
    Space(parse_spec(text))
    if trials:
        write_table(pd.DataFrame(trials, dtype=object), folder / TRIALS_FILE)
    write_whole(folder / SPEC_FILE, f"# Imported from Ax. Add units, a batch_size and a budget.\n{text}".encode())
    if snapshot.derived:
        log.warning("Kept as columns but not as parameters, since Ax derives them: %s.", quoted(snapshot.derived))
    if waiting := sum(row["ax_status"] in _AWAITED for row in trials):
        told = "%s had not finished. They are not proposed again; add their results to %s."
        log.warning(told, counted(waiting, "trial"), TRIALS_FILE)


class _Snapshot:
    def __init__(self, experiment: Json, file: Path) -> None:
        self._experiment, self._file = experiment, file
        self._parameters = {each["name"]: each for each in experiment["search_space"]["parameters"]}
        self.derived = [name for name, each in self._parameters.items() if each["__type"] == "DerivedParameter"]
        self._goals: dict[str, Json] = {}
        self._outcomes: dict[str, Json] = {}
        self._faults: list[str] = []

    def _refuse(self, what: str) -> None:
        self._faults.append(f"{self._file.name}: a campaign cannot express {what}.")

    def spec(self) -> Json:
        parameters = {_ours(n): self._parameter(p) for n, p in self._parameters.items() if n not in self.derived}
        rules = [{"rule": self._rule(each)} for each in self._experiment["search_space"]["parameter_constraints"]]
        if not (aim := self._experiment["optimization_config"]):
            raise InputError(f"{self._file.name} has no objective. Call `configure_optimization` in Ax first.")
        self._read_goals(aim["objective"])
        for limit in [*aim["outcome_constraints"], *(aim.get("objective_thresholds") or ())]:
            self._read_limit(limit)
        if self._faults:
            raise refusal(self._faults, "Nothing was imported.")
        sections = {
            "name": self._experiment["name"] or self._file.stem,
            "parameters": parameters,
            "objectives": {_ours(name): goal for name, goal in self._goals.items()},
            "outcomes": {_ours(name): limits for name, limits in self._outcomes.items()},
            "constraints": rules,
        }
        return {key: section for key, section in sections.items() if section}

    def _parameter(self, given: Json) -> Json:
        kinds = {"dependents": "hierarchical", "is_fidelity": "fidelity", "is_task": "task"}
        for key, kind in kinds.items():
            if given.get(key):
                self._refuse(f'the {kind} parameter "{given["name"]}"')
        kind, scale = given["parameter_type"]["name"], {"scale": "log"} if given.get("log_scale") else {}
        if given["__type"] == "RangeParameter":
            number: Json = {"type": "number", "range": [given["lower"], given["upper"]], **scale}
            if kind == "INT" or given.get("digits") is not None:
                number["step"] = 1 if kind == "INT" else 10.0 ** -given["digits"]
            return number
        values = given["values"] if "values" in given else [given["value"]]
        if kind in ("STRING", "BOOL") or given.get("is_ordered") is False:
            return {"type": "category", "values": [_level(value) for value in values]}
        return {"type": "number", **({"values": values, **scale} if len(values) > 1 else {"fixed": values[0]})}

    def _rule(self, given: Json) -> str:
        """Ax wrote the first three forms before version 1.3."""
        if "lower_name" in given:
            text = f"{given['lower_name']} <= {given['upper_name']}"
        elif "parameter_names" in given:
            text = (
                f"{' + '.join(given['parameter_names'])} {'<=' if given['is_upper_bound'] else '>='} {given['bound']}"
            )
        elif "constraint_dict" in given:
            text = f"{' + '.join(f'{w} * {name}' for name, w in given['constraint_dict'].items())} <= {given['bound']}"
        else:
            text = given.get("inequality") or given["equality"]
        names = "|".join(map(re.escape, sorted(self._parameters, key=len, reverse=True)))
        return re.sub(rf"(?<!\S)({names})(?!\S)", lambda name: f"`{_ours(name[0])}`", text)

    def _read_goals(self, objective: Json) -> None:
        if "objectives" in objective:
            for each in objective["objectives"]:
                self._read_goals(each)
        elif "metric" in objective:
            self._goals[objective["metric"]["name"]] = {"goal": "min" if objective["minimize"] else "max"}
        elif "expression" in objective:
            metrics = {metric["name"] for metric in self._experiment["tracking_metrics"]}
            for part in map(str.strip, objective["expression"].split(",")):
                if (name := part.removeprefix("-").strip()) not in metrics:
                    self._refuse(f'the weighted sum "{part}" as an objective. Give Ax one objective per metric')
                self._goals[name] = {"goal": "min" if part.startswith("-") else "max"}
        else:
            self._refuse(f"a {objective['__type']}. Give Ax one objective per metric")

    def _read_limit(self, limit: Json) -> None:
        if "metric" not in limit:
            self._refuse("a limit on a weighted sum of metrics")
        elif limit["relative"]:
            self._refuse(f'the limit on "{limit["metric"]["name"]}" relative to a baseline')
        elif (name := limit["metric"]["name"]) in self._goals:
            self._goals[name]["worst"] = limit["bound"]
        else:
            self._outcomes.setdefault(name, {})["at_least" if limit["op"]["name"] == "GEQ" else "at_most"] = limit[
                "bound"
            ]

    def trials(self) -> Iterator[Json]:
        """A row per arm. In Ax a failed trial may be suggested again, as after an equipment failure here."""
        blank = dict.fromkeys(map(_ours, [*self._goals, *self._outcomes]))
        for index, trial in sorted(self._experiment["trials"].items(), key=lambda item: int(item[0])):
            state, measured = trial["status"]["name"], self._results(index)
            runs = [trial.get("generator_run"), *trial.get("generator_runs", ())]
            runs += [each["generator_run"] for each in trial.get("generator_run_structs", ())]
            arms = [*(arm for run in runs if run for arm in run["arms"]), *filter(None, [trial.get("status_quo")])]
            for name, values in {arm["name"]: arm["parameters"] for arm in arms}.items():
                if all(value is None for value in values.values()):
                    continue  # A baseline that lies outside the space.
                dropped = name in trial.get("abandoned_arms_metadata", ())
                yield {
                    "ax_trial": index,
                    "ax_arm": name,
                    "ax_status": "ABANDONED" if dropped else state,
                    **{_ours(key): self._cell(key, value) for key, value in values.items()},
                    **blank,
                    **(measured.get(name, {}) if state in _WITH_RESULTS and not dropped else {}),
                    "status": "equipment" if state in ("FAILED", "STALE") else None,
                    "notes": trial.get("status_reason") or trial.get("failed_reason") or trial.get("abandoned_reason"),
                }

    def _cell(self, name: str, value: Any) -> Any:
        unordered = self._parameters.get(name, {}).get("is_ordered") is False
        return _level(value) if isinstance(value, bool) or (unordered and value is not None) else value

    def _results(self, trial: str) -> dict[str, Json]:
        """By arm, each metric's latest reading."""
        found: dict[str, Json] = {}
        for _, data in self._experiment["data_by_trial"].get(trial, {}).get("value", ()):
            columns = json.loads(data["df"]["value"])
            rows = [{key: cells[row] for key, cells in columns.items()} for row in columns.get("mean", ())]
            for row in sorted(rows, key=lambda row: (row.get("step") is None, row.get("step") or 0)):
                results, name = found.setdefault(row["arm_name"], {}), _ours(row["metric_name"])
                results[name] = row["mean"]
                if row.get("sem") or f"{name}_error" in results:
                    results[f"{name}_error"] = row.get("sem") or None
        return found


def _ours(name: str) -> str:
    return f"{name}_" if name in RESERVED_NAMES else name


def _level(value: Any) -> str:
    return f"{value:.12g}" if isinstance(value, float) else str(value)
