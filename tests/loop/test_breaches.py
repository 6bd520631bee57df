"""The spec is narrowed while proposals are on their way."""

import pytest
from loopdesign_plugins.sheet import SheetLab

from loopdesign import LabError
from loopdesign.lab import Presence
from tests.loop.kit import append, edit, row, sheet, spec, statuses, step

TEMPERATURE = '[parameters.T]\ntype = "number"\nrange = [300, 400]\nstep = 1\n'
RULE = '[[constraints]]\nrule = "T <= 360"\n'


def narrow(campaign):
    edit(campaign, "[300, 400]", "[300, 360]")


def proposed(start, more="", files=None):
    campaign = start(spec(more, parameters=TEMPERATURE), files)
    batch = step(campaign).proposed
    hot, cool = ([e.id for e in batch if (e.planned["T"] > 360) == is_hot] for is_hot in (True, False))
    assert hot and cool
    return campaign, hot, cool


@pytest.mark.parametrize(("change", "named"), [(narrow, "parameters.T.range"), (lambda c: append(c, RULE), "T <= 360")])
def test_what_the_lab_has_is_named_with_the_rule_and_the_way_out(start, caplog, change, named):
    campaign, hot, cool = proposed(start)
    change(campaign)
    assert statuses(campaign) == ["pending"] * 4
    (warning,) = [message for message in caplog.messages if "rules out" in message]
    assert all(word in warning for word in [*hot, named, "loopdesign cancel"])
    assert not any(id in warning for id in cool)


def test_what_is_unsent_is_cancelled_and_replaced_even_if_approved_or_reinstated(start):
    campaign, hot, cool = proposed(start, "[lab]\nreview = true")
    campaign.approve(*hot, *cool)
    narrow(campaign)
    assert len(step(campaign).proposed) == len(hot) and list(sheet(campaign)["id"]) == cool
    campaign.reinstate(*hot, reason="try")
    step(campaign)
    assert {row(campaign, id).status for id in hot} == {"cancelled"}
    assert "parameters.T.range" in campaign.history(hot[0])["reason"].iloc[-1]


def test_an_edit_that_is_taken_back_before_the_step_cancels_nothing(start, caplog):
    campaign, hot, cool = proposed(start, "[lab]\nreview = true")
    narrow(campaign)
    campaign.approve(*hot, *cool)
    assert "Not handed over yet" in caplog.text
    edit(campaign, "[300, 360]", "[300, 410]")
    step(campaign)
    assert statuses(campaign) == ["pending"] * 4


def test_an_edit_between_two_experiments_of_one_step_holds_for_the_second(start):
    lab = """from pathlib import Path
def measure(parameters):
    spec = Path(__file__).with_name("campaign.toml")
    spec.write_text(spec.read_text().replace("[300, 400]", "[100, 200]"))
    return 1.0
"""
    campaign = start(
        spec('[lab]\nplugin = "python"\nfunction = "lab.py:measure"', parameters=TEMPERATURE), {"lab.py": lab}
    )
    step(campaign)
    assert statuses(campaign) == ["done", *["cancelled"] * 3]


@pytest.mark.parametrize(("answer", "status"), [(Presence.ABSENT, "cancelled"), (Presence.UNKNOWN, "in doubt")])
def test_a_hand_over_that_was_cut_off_is_sent_again_without_them(start, monkeypatch, answer, status):
    campaign = start(spec(parameters=TEMPERATURE, top="budget = 4"))
    monkeypatch.setattr(SheetLab, "look_up", lambda *_: answer)
    with monkeypatch.context() as patch, pytest.raises(LabError):
        patch.setattr(SheetLab, "submit", lambda *_: 1 / 0)
        step(campaign)
    hot = campaign.export().query("T > 360")["id"]
    narrow(campaign)
    step(campaign)
    assert {row(campaign, id).status for id in hot} == {status} and len(sheet(campaign)) == 4 - len(hot)


def test_a_reference_beyond_the_range_and_a_new_parameter_break_nothing(start, caplog):
    campaign, hot, cool = proposed(start, "[design]\nreference = {T = 450}\n[lab]\nreview = true")
    campaign.approve(*hot, *cool)
    append(campaign, '[parameters.P]\ntype = "number"\nrange = [1, 2]\n')
    edit(campaign, "{T = 450}", "{T = 450, P = 1}")
    step(campaign)
    assert statuses(campaign) == ["pending"] * 4 and "rules out" not in caplog.text
    edit(campaign, "T = 450", "T = 400")
    campaign.status()
    assert "rules out" in caplog.text
