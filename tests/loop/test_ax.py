"""Against Ax itself."""

import json
import math
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from ax import ChoiceParameterConfig, Client, RangeParameterConfig
from ax.api.configs import DerivedParameterConfig
from typer.testing import CliRunner

from loopdesign import Campaign, InputError
from loopdesign.commands.app import app
from loopdesign.domain.space import Space
from loopdesign.domain.spec_file import parse_spec
from loopdesign.planning.ax_study import AxStudy
from tests.loop.kit import CATALYST, PARAMETERS, spec, stored

pytestmark = pytest.mark.filterwarnings("ignore")
AX = '[model]\nplanner = "ax"\n'
UNIT = '[parameters.x]\ntype = "number"\nrange = [0, 1]\n'


def rule(text, key="rule"):
    return f"[[constraints]]\n{key} = '{text}'\n"


def small_client(objective="y", limits=(), more=()):
    client = Client()
    client.configure_experiment([RangeParameterConfig("x", (0, 1), "float"), *more])
    client.configure_optimization(objective, list(limits))
    return client


@pytest.fixture
def imported(tmp_path):
    def run(client):
        client.save_to_json_file(str(tmp_path / "ax.json"))
        return Campaign.import_ax(tmp_path / "imported", tmp_path / "ax.json")

    return run


def test_a_snapshot_becomes_a_campaign_that_goes_on(imported):
    client = Client(random_seed=0)
    parameters = [
        RangeParameterConfig("x", (0, 1), "float"),
        RangeParameterConfig("x.2", (0, 1), "float"),
        RangeParameterConfig("batch", (1, 9), "int"),
        RangeParameterConfig("Time (h)", (0.01, 100), "float", scaling="log"),
        ChoiceParameterConfig("heat", [20, 40, 80], "int", is_ordered=True),
        ChoiceParameterConfig("reactor", [1.0, 2.0, 3.5], "float", is_ordered=False),
        ChoiceParameterConfig("base", ["None", "=KOH", "NA"], "str", is_ordered=False),
        ChoiceParameterConfig("stirred", [True, False], "bool"),
        ChoiceParameterConfig("bar", [1.5], "float"),
        DerivedParameterConfig("rest", "1 - x", "float"),
    ]
    client.configure_experiment(parameters, ["x + 2 * x.2 <= 1", "batch >= 3 * x"], name="from Ax")
    client.configure_optimization("rate, -waste", ["rate >= 0.1", "waste <= 9", "purity >= 90", "purity <= 99"])
    client.configure_generation_strategy(method="random_search")
    points = client.get_next_trials(7)
    client.attach_data(0, {"rate": 77.0}, progression=1)
    for index in range(4):
        results = {"rate": (points[index]["x"], 0.01), "waste": index + 1.0, "purity": 95.0, "colour": 3.0}
        client.complete_trial(index, results, progression=2)
    client.mark_trial_failed(4, "pump")
    client.mark_trial_abandoned(5)
    campaign = imported(client)

    table, theirs, found = campaign.export(), client.summarize(), campaign.spec
    assert table["status"].tolist() == ["done"] * 4 + ["equipment", "no result", "no result"]
    for name in ("x", "x.2", "Time (h)", "heat", "bar", "rate", "waste", "purity"):
        assert table[name].tolist() == pytest.approx(theirs[name].tolist(), nan_ok=True, abs=1e-9)
    assert table["batch_"].tolist() == theirs["batch"].tolist()
    assert table["base"].tolist() == [point["base"] for point in points.values()]
    assert table["stirred"].tolist() == [str(point["stirred"]) for point in points.values()]
    assert table["reactor"].astype(float).tolist() == theirs["reactor"].tolist()
    assert (table["rate_error"][0], float(table["colour"][0]), table["notes"][4]) == (0.01, 3, "pump")
    assert [(o.goal, o.worst) for o in found.objectives.values()] == [("max", 0.1), ("min", 9)]
    assert (found.name, found.outcomes["purity"].limits, found.parameters["Time (h)"].scale) == (
        "from Ax",
        (90, 99),
        "log",
    )
    for row in campaign.propose(3).to_dict("records"):
        assert not math.isnan(row["rate_mean"]) and row["batch_"] % 1 == 0
        point = {name: row[name] for name in ("x", "x.2", "Time (h)", "base", "bar")}
        point |= {"batch": int(row["batch_"]), "heat": int(row["heat"]), "reactor": float(row["reactor"])}
        client.attach_trial(point | {"stirred": row["stirred"] == "True", "rest": 1 - row["x"]})


def test_a_running_trial_gets_its_result_through_the_history_file(imported):
    client = small_client()
    client.attach_trial({"x": 0.25})
    campaign = imported(client)
    pd.read_csv(path := campaign.folder / "ax-trials.csv").assign(y=3).to_csv(path, index=False)
    assert campaign.export()[["x", "y", "status"]].to_numpy().tolist() == [[0.25, 3, "done"]]


def test_a_batch_trial_gives_a_row_for_each_arm(imported):
    client = small_client()
    client._experiment.attach_trial([{"x": 0.1}, {"x": 0.2}])
    trial = client._experiment.trials[0]
    trial.attach_batch_trial_data({"0_0": {"y": 1.0}, "0_1": {"y": 2.0}})
    trial.mark_completed()
    assert imported(client).export()[["x", "y"]].to_numpy().tolist() == [[0.1, 1], [0.2, 2]]


def test_a_snapshot_that_ax_0_5_wrote_is_imported(tmp_path):
    run = CliRunner().invoke(app, ["import-ax", str(tmp_path), str(Path(__file__).parent / "snapshots/ax-0.5.0.json")])
    assert run.exit_code == 0, run.output
    campaign = Campaign.open(tmp_path)
    columns = ["a", "b", "base", "rate", "waste", "purity"]
    assert campaign.export()[columns].to_numpy().tolist() == [
        [0.25, 0.5, "KOH", 2, 5, 95],
        [0.5, 0.75, "DBU", 3, 4, 95],
    ]
    assert [(o.goal, o.worst) for o in campaign.spec.objectives.values()] == [("max", 1), ("min", None)]
    rows = np.array([[0.5, 0.6, 0], [0.6, 0.5, 0], [0.7, 0.9, 0], [0.02, 0.1, 0]])
    assert Space(campaign.spec).allows(rows).tolist() == [True, False, False, False]


@pytest.mark.parametrize(
    ("client", "told"),
    [
        (lambda: small_client("y + 2 * z"), r'weighted sum "y \+ 2 \* z"'),
        (lambda: small_client(limits=["z >= 1.1 * baseline"]), '"z" relative to a baseline'),
        (
            lambda: small_client(more=[ChoiceParameterConfig("route", ["a", "b"], "str", False, {"a": ["x"]})]),
            'hierarchical parameter "route"',
        ),
    ],
)
def test_what_a_campaign_cannot_express_is_refused_by_name(imported, tmp_path, client, told):
    with pytest.raises(InputError, match=told):
        imported(client())
    assert not (tmp_path / "imported").exists()


@pytest.mark.parametrize("content", ["", "[1]", '{"experiment": {}}', "id,y\n", "[" * 100_000])
def test_another_file_is_refused(tmp_path, content):
    (tmp_path / "ax.json").write_text(content)
    with pytest.raises(InputError, match=r"ax\.json is not a snapshot"):
        Campaign.import_ax(tmp_path / "imported", tmp_path / "ax.json")


def test_a_snapshots_expression_is_never_run(tmp_path):
    snapshot = small_client()._to_json_snapshot()
    code = f'open("{(tmp_path / "ran").as_posix()}", "w") <= 1'
    snapshot["experiment"]["search_space"]["parameter_constraints"] = [{"inequality": code}]
    (tmp_path / "ax.json").write_text(json.dumps(snapshot))
    with pytest.raises(InputError, match="not a function"):
        Campaign.import_ax(tmp_path / "imported", tmp_path / "ax.json")
    assert [path.name for path in tmp_path.iterdir()] == ["ax.json"]


def test_ax_loads_an_export_and_goes_on_from_its_results(start, tmp_path, caplog):
    loading = '[parameters.loading]\ntype = "number"\nrange = [2, 9]\nstep = 7\n'
    text = spec(parameters=UNIT + loading).replace("objectives.y]", 'objectives.yield]\ngoal = "min"\nerror = 0.01')
    campaign = start(text + '[outcomes."Purity (%)"]\nat_least = 50\n')
    x = np.linspace(0, 1, 9)
    runs = pd.DataFrame({"x": [*x, 0, None], "loading": [*[2] * 8, 9.3, 2, 1], "Purity (%)": 70})
    campaign.tell(runs.assign(**{"yield": (runs["x"].fillna(0) - 0.3) ** 2}))
    ids = campaign.propose(3)["id"]
    campaign.tell(pd.DataFrame({"id": ids[:2], "status": ["failed", "equipment"]}))
    run = CliRunner().invoke(app, ["export-ax", str(campaign.folder), str(tmp_path / "ax.json")])
    assert "Wrote 12 trials" in run.output and '"yield" is called yield_' in run.output
    assert "1 experiment with an unknown value" in run.output

    client = Client.load_from_json_file(str(tmp_path / "ax.json"))
    theirs = client.summarize()
    assert theirs["trial_status"].tolist() == ["COMPLETED"] * 10 + ["ABANDONED", "RUNNING"]
    assert theirs["yield_"][:9].tolist() == pytest.approx((x - 0.3) ** 2)
    assert theirs["arm_name"].tolist()[-2:] == [ids[0], ids[2]]
    client.complete_trial(11, {"yield_": (0.2, 0.01), "Purity": 70})
    ((index, point),) = client.get_next_trials(1).items()
    assert client.summarize()["generation_node"][index] == "MBM"
    assert point["loading"] in (2, 9) and 0.1 < point["x"] < 0.5
    assert client.get_best_parameterization(use_model_predictions=False)[0]["x"] == 0.25


def test_ax_keeps_to_an_exported_composition_and_its_rules(start, tmp_path):
    campaign = start(spec(rule("catalyst.Li >= 30 + catalyst.Mn"), parameters=CATALYST))
    campaign.tell(pd.DataFrame({"catalyst": ["Li 10, Mn 90", "Li 50, Cs 50", "Li 20"], "y": 1.0}))
    assert campaign.export_ax(tmp_path / "ax.json") == 1
    points = pd.DataFrame(Client.load_from_json_file(str(tmp_path / "ax.json")).get_next_trials(3).values())
    points = points[["catalyst_Li", "catalyst_Mg", "catalyst_Mn"]]
    assert points.min(axis=None) >= 0
    assert points.sum(axis=1).tolist() == [100] * 3 and (points % 5 == 0).all(axis=None)
    assert (points["catalyst_Li"] >= 30 + points["catalyst_Mn"]).all()


@pytest.mark.parametrize(
    "more",
    [
        CATALYST,
        CATALYST
        + 'required = ["Li"]\nbounds = {Mn = [10, 60], Mg = [0, 70]}\n'
        + rule("catalyst.Mn >= 2 * catalyst.Li"),
        CATALYST.replace("100", "[20, 60]") + rule("10 < sum(catalyst) - 3 * loading <= 40 and -loading / 2 >= -4"),
        CATALYST + rule("catalyst.Mn + catalyst.Li > 10 * (loading - 1)", "forbid"),
    ],
)
def test_ax_allows_exactly_what_the_spec_does(more):
    space, rng = Space(parse_spec(spec(parameters=PARAMETERS + more))), np.random.default_rng(0)
    study = AxStudy(space, None, seed=0)
    rows = np.column_stack([rng.integers(21, size=600) / 2, np.zeros(600), rng.integers(13, size=(600, 3)) * 5])
    rows[:400, 4] = np.maximum(100 - rows[:400, 2:4].sum(axis=1), 0)
    rows = rows[study.holds(rows)]
    theirs = [study.client._experiment.search_space.check_membership(study._point(row)) for row in rows]
    assert theirs == space.allows(rows).tolist() and sum(theirs) > 10


@pytest.mark.parametrize(
    ("more", "key"),
    [
        (CATALYST + "max_components = 2", "catalyst.max_components"),
        (CATALYST + "min_amount = 10", "catalyst.min_amount"),
        (UNIT + 'shared = "batch"', "x.shared"),
        (UNIT + rule("x * loading <= 2"), r"constraints\[1\]"),
        (UNIT + rule("x <= 0.5 or loading <= 2"), r"constraints\[1\]"),
        (UNIT + rule("x > 0.5 and loading > 2", "forbid"), r"constraints\[1\]"),
        (UNIT + rule('ligand != "dppf"'), r"constraints\[1\]"),
        (UNIT + rule("x <= 0.5") + "if = 'loading > 2'", r"constraints\[1\]"),
        (UNIT.replace("range", "values") + rule("x + loading <= 5"), r"constraints\[1\]"),
        ("[diversity]\nmin_distance = 0.1", "diversity"),
    ],
)
def test_what_ax_cannot_express_is_refused_by_name_unless_loosened(start, tmp_path, caplog, more, key):
    text = spec(parameters=PARAMETERS + more)
    with pytest.raises(InputError, match=f"{key}: Ax cannot express"):
        start(text + AX)
    campaign = start(text)
    with pytest.raises(InputError, match=f"{key}: Ax cannot express.*--loosen"):
        campaign.export_ax(tmp_path / "ax.json")
    assert campaign.export_ax(tmp_path / "ax.json", loosen=True) == 0 and "Ax cannot express" in caplog.text


def test_axs_planner_finds_a_target_and_repeats_itself(start, capfd):
    first, second = (start(spec('goal = "target"\nvalue = 7\n' + AX, parameters=UNIT)) for _ in range(2))
    batch = first.propose(7)
    assert batch.equals(second.propose(7)) and batch["x"][batch["x"] == 0.5].size == 1
    first.tell(batch.assign(y=10 * batch["x"]))
    assert first.propose(1)["x"][0] == pytest.approx(0.7, abs=0.05)
    assert [each.account["method"] for each in stored(first).batches] == ["ax", "ax"]
    assert "Suggested by Ax" in first.report().read_text(encoding="utf-8").replace("&#39;", "'")
    assert "[INFO" not in capfd.readouterr().err


def test_axs_planner_keeps_to_a_table_or_a_composition(start):
    pool = pd.DataFrame({"x": np.arange(12) ** 2 / 121})
    batch = start(spec('[candidates]\nfile = "pool.csv"\n' + AX, parameters=UNIT), {"pool.csv": pool}).propose(12)
    assert sorted(batch["x"]) == pytest.approx(pool["x"])
    campaign = start(spec(AX + rule("catalyst.Li >= 30"), parameters=CATALYST))
    batch = pd.concat([campaign.propose(3), campaign.propose(3)])
    assert (batch[["Li", "Mg", "Mn"]].sum(axis=1) == 100).all() and batch["Li"].min() >= 30
    assert batch["catalyst"].is_unique
