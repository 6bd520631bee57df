import tomllib

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from loopdesign import Campaign
from loopdesign.commands.app import app
from loopdesign.loop.drafting.hazards import hazard_of, symbols_in_name


@pytest.fixture
def init(tmp_path):
    """Draft from a frame, bytes or a file. Returns the spec as a dict, or None if refused, and what was said."""

    def draft(table, *arguments, status=0):
        file = tmp_path / "runs.csv"
        if isinstance(table, pd.DataFrame):
            table.to_csv(file, index=False)
        elif isinstance(table, bytes):
            file.write_bytes(table)
        else:
            file = table
        arguments = ["init", str(tmp_path / "new"), "--from", str(file), *arguments]
        result = CliRunner().invoke(app, arguments, catch_exceptions=False)
        assert result.exit_code == status, result.output
        assert (tmp_path / "new").exists() == (status == 0)
        spec = None if status else tomllib.loads((tmp_path / "new" / "campaign.toml").read_text(encoding="utf-8"))
        return spec, result.output

    return draft


def kinds(spec):
    return {name: parameter["type"] for name, parameter in spec["parameters"].items()}


def screen(rows=40):
    rng = np.random.default_rng(0)
    methane, oxygen = rng.integers(20, 40, rows), rng.integers(4, 10, rows)
    loading = rng.integers(1, 9, rows) * 10
    table = {
        "Run": range(1, rows + 1),
        "Metal 1": rng.choice(["Mn", "La", "Pb", "Th"], rows),
        "Metal 1 mol%": loading,
        "Metal 2": rng.choice(["Na", "Li"], rows),
        "Metal 2 mol%": 100 - loading,
        "Support": rng.choice(["SiO2", "None", "BeO", "n.a."], rows),
        "T (°C)": rng.choice([700, 800, 900], rows),
        "CH4 flow": methane,
        "O2 flow": oxygen,
        "Total flow": methane + oxygen,
        "pellet": rng.uniform(1, 2, rows).round(2),
        "X(CH4), %": rng.uniform(0, 40, rows).round(1),
        "C2 yield (%)": rng.uniform(0, 20, rows).round(1),
        "coke": rng.uniform(0, 5, rows).round(1),
    }
    return pd.DataFrame(table)


def test_a_draft_runs_and_offers_only_what_was_set(init, tmp_path):
    spec, said = init(screen(), "--target", "c2 yield")
    numbers = dict.fromkeys(["T", "CH4_flow", "O2_flow", "pellet"], "number")
    assert kinds(spec) == {"catalyst": "composition", "Support": "category", **numbers}
    assert spec["parameters"]["T"] == {
        "type": "number",
        "range": [700, 900],
        "step": 1,
        "unit": "°C",
        "column": "T (°C)",
    }
    assert 'Check that "pellet" were set' in said
    assert all(f'"{heading}": ' in said for heading in ["Run", "Total flow", "X(CH4), %", "coke"])
    text = (tmp_path / "new" / "campaign.toml").read_text(encoding="utf-8")
    assert all("UNREVIEWED" in line for line in text.splitlines() if line.startswith(("range", "total", "rule")))
    assert all(hazard in text for hazard in ['# "Pb",', '# "Th",  # Th is radioactive', '# "BeO",'])

    campaign = Campaign.start(tmp_path / "new")
    history, batch = campaign.export(), campaign.propose(4)
    assert history["Pb"].sum() == screen().query("`Metal 1` == 'Pb'")["Metal 1 mol%"].sum()
    assert batch[["Mn", "La", "Na", "Li"]].sum(axis=1).tolist() == [100] * 4
    assert set(batch["Support"]) <= {"SiO2", "None"}
    assert (batch["CH4_flow"] + batch["O2_flow"]).between(*screen()["Total flow"].agg(["min", "max"])).all()


def test_a_result_that_is_named_like_a_setting_is_pointed_out(init):
    table = screen().drop(columns="pellet").assign(**{"Light-off temperature": np.arange(40) * 7 % 40 + 300.5})
    _, said = init(table.assign(pressure=[1, 5] * 20), "--target", "c2 yield")
    assert 'Check that "Light-off temperature" were set' in said


def test_options_overrule_the_guesses(init):
    spec, _ = init(screen(), "--target", "coke", "--goal", "min", "--target", "C2 yield (%)", "--input", "X(CH4), %")
    assert {name: objective["goal"] for name, objective in spec["objectives"].items()} == {
        "coke": "min",
        "C2_yield": "max",
    }
    assert "X_CH4" in spec["parameters"]


@pytest.mark.parametrize(
    ("table", "expected", "first"),
    [
        ("Pt,Sn,P,y\n75,25,2,1\n100,,5,2\n50,50,2,3\n", {"catalyst": "composition", "P": "number"}, "Pt 75, Sn 25"),
        ("Pt (at%),V (at%),y\n75,25,1\n40,60,2\n", {"catalyst": "composition"}, "Pt 75, V 25"),
        ("alloy,base,y\nPt₃Sn,KOH,1\nPt50Sn50,K3PO4,2\n", {"alloy": "composition", "base": "category"}, "Pt 75, Sn 25"),
        ("Metal,Loading wt%,y\nPt,2,1\nPd,0.5,2\n", {"catalyst": "composition"}, "Pt 2"),
        ("a,b,y\n.2,.8,1\n.5,.5,2\n1,0,3\n.3,.7,1\n.9,.1,4\n", {"mixture": "composition"}, "b 0.8, a 0.2"),
        ("amine,gas,y\nCCN,CO,1\nNCC,N,2\nNc1ccccc1,CO,3\n", {"amine": "molecule", "gas": "category"}, "CCN"),
        ("y,x,date\n1,0.5,2024-01-02\n2,0.75,2024-01-03\n", {"x": "number"}, 0.5),
        ("Screen 4\n\nT;y\n°C;%\n800,5;<0,1\n900;12,5\n", {"T": "number"}, 800.5),
        ("t,y\n30 min,45 %\n60 min,50 %\n", {"t": "number"}, 30),
    ],
)
def test_each_form_of_a_parameter_is_recognised(init, tmp_path, table, expected, first):
    spec, _ = init(table.encode(), "--target", "y")
    assert kinds(spec) == expected
    assert Campaign.start(tmp_path / "new").export()[next(iter(expected))][0] == first


def test_a_number_that_mirrors_the_target_is_no_input(init):
    target = np.random.default_rng(0).uniform(0, 9, 30)
    spec, said = init(pd.DataFrame({"T": [1, 2, 3] * 10, "area": 3 * target + 1, "y": target}), "--target", "y")
    assert list(spec["parameters"]) == ["T"] and '"area": rises and falls with the target' in said


def test_a_tables_text_stays_text_in_the_spec(init, tmp_path):
    odd = ['x"]\n[lab]\nplugin = "python', "back\\slash\x7f # é"]
    table = pd.DataFrame({'solvent "\\ {0}': odd * 10, "status": "ok", "T": [*range(19), "7\n[stop]"], "id": 1.5})
    spec, _ = init(table.rename(columns={"id": "batch"}), "--target", "batch")
    assert set(spec) == {"name", "batch_size", "parameters", "objectives", "history"}
    assert spec["parameters"]["solvent_0"]["values"] == odd and spec["history"][0]["skip_rows"] == [21]
    assert Campaign.start(tmp_path / "new").status()["results"] == 19


@pytest.mark.parametrize(
    ("table", "arguments", "message"),
    [
        (b"T,yield\n1,2\n", [], "--from needs --target"),
        (b"T,yield\n1,2\n", ["--target", "yeild"], 'Did you mean "yield"?'),
        (b"T,yield\n1,low\n", ["--target", "yield"], 'found "low", expected numbers'),
        (b"T,yield\n", ["--target", "yield"], "has no rows"),
        (b"id,conversion,yield\nA,1,2\n", ["--target", "yield"], "no column looks like a setting"),
        (b"T;yield\n1.050;2\n1.100;3\n900;4\n", ["--target", "yield"], "`decimal` option"),
        ("T,yield\n1,2\n".encode("utf-16"), ["--target", "yield"], "`encoding` option"),
    ],
)
def test_a_refusal_names_its_cause_and_leaves_nothing(init, table, arguments, message):
    assert message in init(table, *arguments, status=2)[1]


def test_only_formulas_are_searched_for_hazardous_elements():
    names = ["PbO", "AsPh3", "Tl2CO3", "Pt/ThO2", "AmPhos", "DBU", "No", "CsOAc", "THF", "Bi2O3", "Best"]
    assert [name for name in names if hazard_of(symbols_in_name(name))] == names[:4]


@pytest.mark.parametrize(
    ("file", "target", "parameters"),
    [
        (
            "ocm_literature.xlsx",
            "Y(C2), %",
            "catalyst Promotor Preparation Temperature p_CH4 p_O2 p_total Contact_time",
        ),
        (
            "ocm_literature_filtered.csv",
            "Y(C2), %",
            "catalyst promotor mixture Temperature p_CH4_p_O2 p_total Contact_time",
        ),
        ("ocm_screen_raw.csv", "C2y", "catalyst Support Temp Total_flow Ar_flow CH4_flow"),
        ("rwgs.xlsx", "CO formation rate_mmol min-1 gcat-1", "catalyst"),
        ("arylation_yield_cost.csv", "cost", "base ligand solvent concentration temperature"),
        ("suzuki_conversion_selectivity.csv", "objective_selectivity", "ligand base solvent ligand_equivalent"),
    ],
)
def test_published_tables_give_their_settings_and_none_of_their_results(init, public_data, file, target, parameters):
    spec, _ = init(public_data(file), "--target", target)
    assert list(spec["parameters"]) == parameters.split()
