import json
import math
import re
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from loopdesign.domain.records import Kind
from tests.loop.kit import edit

SPEC = """
name = "oven"
batch_size = 4
budget = 40

[parameters.temperature]
type = "number"
range = [100, 300]
step = 1
unit = "°C"

[objectives.conversion]
unit = "%"
"""
SECOND = '[objectives.waste]\ngoal = "min"\nunit = "g"\n'
SELECTIVITY = '[outcomes.selectivity]\nat_least = 60\nunit = "%"\n'
HISTORY = '[[history]]\nfile = "old.csv"\n'
PRIOR = '[[history]]\nfile = "prior.csv"\nrole = "prior"\n'


def hill(temperature):
    return np.round(80 - ((temperature - 215) / 15) ** 2, 2)


def table(temperature=range(100, 301, 20), **results):
    temperature = np.array(temperature)
    return pd.DataFrame({"temperature": temperature, "conversion": hill(temperature), **results})


def ids_by_temperature(campaign):
    return campaign.export().set_index("temperature")["id"]


@pytest.fixture
def informed(start):
    """A campaign with eleven results on a smooth hill, and the spec's extra sections given."""
    return lambda more="", old=None: start(SPEC + more + HISTORY, {"old.csv": table() if old is None else old})


def test_an_empty_campaign_has_a_summary_without_plots(start, summary):
    page = summary(start(SPEC))
    assert "No results yet" in page["best"]
    assert "loopdesign step" in page["next"]
    assert "40 of 40 experiments" in page["tally"]
    assert not page.scripts


@pytest.mark.parametrize(("design", "words"), [("maximin", "fill the space"), ("latin-hypercube", "Latin hypercube")])
def test_a_first_batch_claims_no_model(start, report, design, words):
    campaign = start(SPEC + f'[design]\nfirst = "{design}"\npositions = ["left", "right", "front", "back"]')
    batch, page = campaign.propose(), report(campaign)
    assert "There are no results yet, so this batch fills the space." in page
    assert "nothing to check" in page["trust"]
    assert "predicted" not in page["batch"]
    for row in batch.itertuples():
        for expected in (f"{row.temperature:g} °C", f"position {row.position}", words):
            assert expected in page[row.id]


def test_each_proposal_shows_its_forecast_and_neighbours_in_rank_order(informed, report):
    campaign = informed()
    earlier, batch, page = ids_by_temperature(campaign), campaign.propose(), report(campaign)
    for row in batch.itertuples():
        card, margin = page[row.id], 1.645 * row.conversion_sd
        shown = re.search(r"conversion ([-\d.]+) % \(([-\d.]+) to ([-\d.]+)\)", card).groups()
        expected = [row.conversion_mean + side * margin for side in (0, -1, 1)]
        assert list(map(float, shown)) == pytest.approx(expected, abs=0.06 * margin)
        gain = re.search(r"Expected improvement in conversion (\S+) %", card)[1]
        assert float(gain) == pytest.approx(row.expected_improvement, rel=0.05)
        nearest = min(earlier.index, key=lambda temperature: abs(temperature - row.temperature))
        apart = round(abs(nearest - row.temperature) / 200, 4)
        assert re.search(rf"{earlier[nearest]} history, row \d+ distance {apart:.2g}", card)
        assert f"{nearest:g} °C" in card and f"{hill(nearest):g} %" in card
        assert "Chance to beat the best" in card
    assert re.findall(r"(\d)\. E\d", page["proposals"]) == ["1", "2", "3", "4"]
    assert batch.id[batch.expected_improvement.idxmax()] in page["next"]
    assert "conversion: beats guessing the mean." in page["trust"]
    assert "36 of 40" in page["tally"]


def test_a_model_of_noise_is_called_out_at_the_top(informed, report):
    campaign = informed(old=table(np.repeat(range(100, 301, 40), 2), conversion=[10, 50] * 6))
    campaign.propose()
    page = report(campaign)
    assert "no better than guessing the mean" in page[""].partition("Best so far")[0]


def test_a_lucky_reading_is_shown_beside_the_models_choice(informed, report):
    old = table(np.repeat(range(100, 301, 20), 4))
    old.conversion += np.tile([-9, -3, 3, 9], 11)
    old.loc[11, "conversion"] = 92
    campaign = informed(old=old)
    lucky = campaign.export().id[11]
    campaign.propose()
    observed, _, predicted = report(campaign)["best"].partition("Best predicted")
    assert "92 %" in observed and lucky in observed and "140 °C" in observed
    assert "220 °C" in predicted and f"differ: confirm {lucky} and" in predicted


def test_one_reading_asks_for_a_confirmation_until_it_is_repeated(informed, summary):
    campaign = informed()
    assert "one reading only" in summary(campaign)["best"]
    campaign.tell(pd.DataFrame({"temperature": [220], "conversion": [70.11]}))
    best = summary(campaign)["best"]
    assert "one reading only" not in best
    assert "2 runs average conversion 75 %" in best


@pytest.mark.parametrize("pending", [False, True])
def test_a_best_that_came_after_the_model_is_no_disagreement(informed, summary, pending):
    campaign = informed()
    late = campaign.propose(1) if pending else table([101])
    campaign.propose(1)
    campaign.tell(late.assign(conversion=95))
    best = summary(campaign)["best"]
    assert "The model made its choice before" in best and "differ" not in best


def test_the_summary_of_a_first_batch_speaks_of_today_and_of_its_objective(start, summary):
    campaign = start(SPEC)
    campaign.tell(campaign.propose().assign(conversion=range(4)))
    page = summary(campaign)
    assert "When batch 1 was proposed: There are no results yet" in page
    assert "expected gain in conversion" in page["rounds"] and "hypervolume" not in page


def test_an_edit_may_have_a_prediction_that_the_rest_of_its_batch_lacks(start, report, summary):
    campaign = start(SPEC + SECOND + "[lab]\nreview = true\n")
    first = campaign.propose()
    campaign.tell(first[["id"]].assign(conversion=hill(first.temperature)))
    held = campaign.step(report=False).proposed
    campaign.tell(first[["id"]].assign(waste=first.temperature / 10))
    (own,) = campaign.edit(held[0].id, {"temperature": first.temperature[0]})
    page = summary(campaign)
    assert re.search(rf"{own} added awaiting review( – \S+ [%g] \(\S+ to \S+\)){{2}} \d+ °C", page["batch"])
    assert re.search(rf"{held[1].id} \w+ awaiting review – \S+ % \(\S+ to \S+\) – – \d+ °C", page["batch"])
    assert "needs approval first" in report(campaign)["next"] and "approval" not in report(campaign, 1)


def test_an_old_report_stays_as_it_was(informed):
    campaign = informed()
    leader = ids_by_temperature(campaign)[220]
    batch = campaign.propose()
    first = campaign.report(1).read_bytes()
    campaign.tell(batch.assign(conversion=99.0))
    campaign.correct(leader, {"conversion": 1}, reason="a typing slip")
    edited = SPEC.replace("oven", "kiln").replace("[objectives.conversion]", '[objectives.x]\nformerly = "conversion"')
    (campaign.folder / "campaign.toml").write_text(edited, encoding="utf-8")
    campaign.propose()
    assert campaign.report(1).read_bytes() == first
    shutil.rmtree(campaign.folder / ".loopdesign" / "cache")
    assert campaign.report(1).read_bytes() == first
    assert b"kiln: batch 2" in campaign.report(2).read_bytes()


def test_a_step_writes_the_page_that_is_written_again_later(informed):
    campaign = informed()
    campaign.step()
    first = (campaign.folder / "reports" / "batch-001.html").read_bytes()
    campaign.cancel(*campaign.export().query("batch == 1").id, reason="no gas")
    assert campaign.report(1).read_bytes() == first


def test_the_summary_sets_results_beside_predictions_even_after_a_rename(informed, summary):
    campaign = informed()
    batch = campaign.propose()
    measured = batch.conversion_mean + batch.conversion_sd * [1.5, -1.5, 1.8, math.nan]
    campaign.tell(batch.assign(conversion=measured)[:3])
    edited = SPEC.replace("[objectives.conversion]", '[objectives.x]\nformerly = "conversion"')
    (campaign.folder / "campaign.toml").write_text(edited, encoding="utf-8")
    text = summary(campaign)["batch"]
    assert "2 of 3 results fell inside" in text
    assert text.count("outside the interval") == 1
    assert f"{measured[2]:.5g} % outside the interval" in text
    assert re.search(rf"{batch.id[3]} \w+ pending", text)


def test_the_running_best_ignores_prior_rows_missed_limits_and_retractions(start, summary):
    files = {
        "old.csv": table([100, 110], conversion=[30, 20], selectivity=70),
        "prior.csv": table([200, 210], conversion=[98, 99], selectivity=90),
    }
    campaign = start(SPEC + SELECTIVITY + PRIOR + HISTORY, files)
    campaign.tell(table([120, 130, 140, 150, 160], conversion=[10, 90, 45, 95, 40], selectivity=[70, 5, 70, 70, 70]))
    campaign.retract(ids_by_temperature(campaign)[150], reason="a leak")
    page = summary(campaign)
    assert page["best"].strip().startswith("Best so far 45 %")
    drawn = {name: page.traces(name)[0]["y"] for name in ("Prior data", "History", "This campaign", "Misses a limit")}
    assert drawn == {"Prior data": [98, 99], "History": [30, 20], "This campaign": [10, 45, 40], "Misses a limit": [90]}
    earlier, own = page.traces("Best so far")
    assert (earlier["y"], own["y"], own["x"][1]) == ([30, 30], [30, 45, 45], 3)
    assert page.traces("History")[0]["xaxis"] != page.traces("This campaign")[0]["xaxis"]


@pytest.mark.parametrize(("goal", "steps"), [('goal = "min"', [50, 10]), ('goal = "target"\nvalue = 68', [50, 70])])
def test_the_running_best_follows_the_goal(informed, summary, goal, steps):
    page = summary(informed(goal + "\n", table([100, 110, 120, 130], conversion=[50, 70, 10, 90])))
    assert page.traces("Best so far")[0]["y"][:-1] == steps


def test_a_batch_from_prior_data_says_so_and_has_no_best(start, report):
    campaign = start(SPEC + PRIOR, {"prior.csv": table()})
    batch, page = campaign.propose(), report(campaign)
    assert "never counts as the best" in page["best"]
    assert "what the prior data favour" in page[batch.id[0]]
    assert not page.traces("Best so far")


def test_no_best_when_every_result_misses_a_limit(informed, summary):
    best = summary(informed(SELECTIVITY, table(selectivity=10)))["best"]
    assert "No result meets the limits" in best and "selectivity at least 60 %" in best


def test_no_gain_is_shown_for_a_batch_that_had_no_best_to_gain_on(informed, report):
    campaign = informed(SELECTIVITY, table(selectivity=np.linspace(10, 55, 11)))
    batch, page = campaign.propose(), report(campaign)
    assert "no best to gain on" in page["next"] and "Chance within limits" in page[batch.id[0]]
    assert not any(words in page for words in ("expected to gain", "improvement in", "Chance to beat"))
    campaign.tell(pd.DataFrame({"id": batch.id, "conversion": hill(batch.temperature), "selectivity": 50}))
    edit(campaign, "at_least = 60", "at_least = 20")
    edit(campaign, "[outcomes.selectivity]", '[outcomes.purity]\nformerly = "selectivity"')
    batch, page = campaign.propose(), report(campaign)
    assert "expected to gain" in page["next"] and "Chance to beat" in page[batch.id[0]]
    assert [bool(each["expected_gain"]) for each in page.facts["rounds"]] == [False, True]


def test_two_objectives_show_the_front(informed, report):
    campaign = informed(SECOND, table([100, 160, 220, 280], waste=[1, 2, 3, 4]))
    ids, batch, page = ids_by_temperature(campaign), campaign.propose(), report(campaign)
    assert [id in page["front"] for id in ids] == [True, True, True, False]
    assert f"1 g best waste, {ids[100]}" in page["best"]
    assert page.traces("Pareto front")[0]["y"] == [3, 2, 1]
    assert "Expected improvement in hypervolume" in page[batch.id[0]]


@pytest.mark.parametrize(
    ("more", "waste", "measure"),
    [("weight = 1\n" + SECOND + "weight = 2\n", range(11), "weighted score"), (SECOND, math.nan, "conversion")],
)
def test_expected_improvement_says_of_what(informed, report, more, waste, measure):
    campaign = informed(more, table(waste=waste))
    batch = campaign.propose()
    assert f"Expected improvement in {measure} " in report(campaign)[batch.id[0]]


def test_controls_replicates_and_retries_give_their_own_reasons(informed, report):
    campaign = informed("[design]\nreplicates = 2\nreference = {temperature = 150}\n")
    first = campaign.propose(3)
    spoilt = first.id[first.role.isin(["exploit", "explore"])].iloc[0]
    campaign.tell(pd.DataFrame({"id": [spoilt], "status": ["equipment"]}))
    batch, page = campaign.propose().set_index("role"), report(campaign)
    assert "The reference, run in every batch" in page[batch.id["control"]]
    assert f"A replicate of {batch.repeats['replicate']}" in page[batch.id["replicate"]]
    assert f"A second try at {spoilt}" in page[batch.id["retry"]]
    assert "Replicates" not in page["suggestions"] and "control" not in page["suggestions"]
    assert "stop rule" in page["suggestions"]


def test_a_confirmation_names_the_winner(informed, report):
    campaign = informed("[stop]\nconfirm = 1\ntarget = {conversion = 75}\n")
    winner, batch, page = ids_by_temperature(campaign)[220], campaign.propose(), report(campaign)
    assert f"Repeats the winner, {winner}" in page[batch.id[0]]
    assert f"being run again as {batch.id[0]}" in page["best"]
    assert "stop rule" not in page["suggestions"] and "Replicates" in page["suggestions"]


def test_limits_failures_and_cost_are_shown(informed, report):
    cost = '[cost]\nrule = "temperature / 10"\nbudget = 500\nunit = "EUR"\n'
    campaign = informed(SELECTIVITY + cost, table(selectivity=np.linspace(100, 20, 11)))
    campaign.tell(pd.DataFrame({"temperature": [295], "conversion": [None], "status": ["failed"]}))
    batch, page = campaign.propose(), report(campaign)
    for expected in ("limits aside", "Chance within limits", "Chance of failing", f"{batch.temperature[0] / 10:g} EUR"):
        assert expected in page[batch.id[0]]
    assert f"Cost left {500 - batch.temperature.sum() / 10:.4g} of 500 EUR" in page["tally"]


def test_the_price_of_a_diversity_rule_is_shown(informed, report):
    campaign = informed("[diversity]\nmin_distance = 0.15\n")
    campaign.propose()
    account = campaign._workspace.record.batches[0].account
    ((rule, lost),) = account["given_up"].items()
    assert lost > 0
    text = report(campaign)["diversity"]
    assert f"{rule} gave up {lost:.2g} %" in text and f"about {account['expected_gain']:.2g} %" in text


def test_conflicts_and_doubts_come_first(start, summary):
    campaign = start(SPEC)
    batch = campaign.propose()
    campaign.tell(batch.assign(conversion=5))
    (campaign.folder / "inbox").mkdir(exist_ok=True)
    (campaign.folder / "inbox" / "again.csv").write_text(f"id,conversion\n{batch.id[0]},7\n", encoding="utf-8")
    campaign.run(rounds=0)
    with campaign._workspace.record.writing("test") as draft:
        doubted = draft.add_experiment("", {"temperature": 111.0}, origin="proposed", batch=1, role="design")
        draft.add_fact(doubted, Kind.INTENT, lab="sheet", key="batch-001")
    top = summary(campaign)[""].partition("Best so far")[0]
    assert f"{batch.id[0]} has conversion 5 %, but was also reported as 7" in top
    assert f"In doubt: {doubted.id}" in top


def test_only_a_simulated_lab_is_labelled(start, report, summary):
    simulated = start(SPEC + '[candidates]\nfile = "all.csv"\n[lab]\nplugin = "table"', {"all.csv": table()})
    real = start(SPEC)
    simulated.step()
    real.step()
    assert "Simulation." in report(simulated) and "Simulation." in summary(simulated)
    assert "Simulation." not in report(real)


def test_limits_of_detection_and_actual_values_are_shown_as_reported(start, summary):
    campaign = start(SPEC)
    batch = campaign.propose(2)
    campaign.tell(batch.assign(conversion=["<0.1", "12"], temperature=batch.temperature + np.array([0, 0.5])))
    text = summary(campaign)["batch"]
    assert "<0.1 %" in text
    assert f"{batch.temperature[1] + 0.5:g} °C (planned {batch.temperature[1]:g} °C)" in text


def test_users_text_stays_text(start, report, summary):
    hostile = "</script><img src=x onerror=alert(1)><a href='https://example.org'>{{ 7*7 }}"
    text, parameter, objective = (json.dumps(prefix + hostile) for prefix in ("", "p", "o"))
    spec = f"""
        name = {text}
        parameters.x = {{type = "number", range = [0, 9], unit = {text}}}
        parameters.{parameter} = {{type = "category", values = [{text}, "plain"]}}
        objectives.{objective} = {{unit = {text}}}
        objectives.z = {{}}
    """
    campaign = start(spec)
    for _ in range(2):
        batch = campaign.propose(4)
        campaign.tell(batch.assign(**{"o" + hostile: batch.x, "z": -batch.x, "notes": "n" + hostile}))
    for page in (report(campaign), summary(campaign)):
        assert all(prefix + hostile in page for prefix in "pon")
        assert len(page.scripts) == 3
        # Nothing was injected, and nothing is fetched: the page opens offline.
        assert not [tag for tag, attrs in page.tags if "src" in attrs or not attrs.get("href", "#").startswith("#")]
        drawn = json.dumps(page.plots)
        assert "&lt;img" in drawn and "<" not in drawn.replace("<br>", "")


def test_a_long_history_is_thinned_but_keeps_its_best(informed, summary):
    rng = np.random.default_rng(0)
    old = table(rng.uniform(100, 300, 5000).round(3), conversion=rng.uniform(0, 50, 5000).round(2))
    old.loc[2501, "conversion"] = 77
    page = summary(informed(old=old))
    drawn = page.traces("History")[0]["y"]
    assert len(drawn) < 1600 and 77 in drawn
    assert page.traces("Best so far")[0]["y"][-1] == 77
    assert "thinned" in page["progress"]


def test_a_report_that_was_explained_once_loads_no_torch(informed):
    campaign = informed()
    campaign.step()
    (campaign.folder / "reports" / "batch-001.html").unlink()
    code = "import sys, loopdesign; loopdesign.Campaign.open(sys.argv[1]).report(); sys.exit('torch' in sys.modules)"
    subprocess.run([sys.executable, "-c", code, campaign.folder], check=True)
    assert (campaign.folder / "reports" / "batch-001.html").exists()
