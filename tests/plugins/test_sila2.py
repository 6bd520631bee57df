import time
from contextlib import closing

import pytest
from sila2.framework import DefinedExecutionError

from loopdesign import Campaign, InputError, LabError
from loopdesign.loop.checking import check_lab
from loopdesign.testing import Bench, LabContract
from tests.faults.rigs.sila2 import COMMAND, Instrument, feature, lab_table
from tests.faults.robot import SPEC, YIELD
from tests.loop.kit import statuses, until

MIXING = """
name = "mixing"
batch_size = 2
[parameters.alloy]
type = "composition"
components = ["Ni", "Cu", "Pt"]
total = 100
step = 10
[objectives.y]
"""
MIX = """tls = false
feature = "org.example/tests/Reactor/v1"
command = "Mix"
send = { Metals = "alloy", Nickel = "alloy.Ni" }
constants = { Stir = true }
receive = { y = "Yields" }
"""


@pytest.fixture
def instrument(robot):
    with closing(Instrument(robot)) as instrument:
        yield instrument


@pytest.fixture
def spec(instrument):
    return "budget = 2" + SPEC + lab_table(instrument.port, timeout=60)


def finish(campaign):
    """The first two experiments, once neither is pending."""
    deadline = time.monotonic() + 120
    campaign.step()
    while "pending" in statuses(campaign)[:2]:
        assert time.monotonic() < deadline
        campaign.step()
    return campaign.export()[:2]


class TestSila(LabContract):
    @pytest.fixture
    def bench(self, folder, spec, robot):
        return Bench(folder(spec), robot.runs)


def test_another_process_collects_a_run_that_ended_meanwhile(start, spec, instrument):
    campaign = start(spec)
    instrument.released.clear()
    campaign.step()
    campaign.step()
    assert statuses(campaign) == ["pending"] * 2
    instrument.released.set()
    table = finish(Campaign.open(campaign.folder))
    assert table["y"].tolist() == [YIELD] * 2 and (table["notes"] == "made as " + table["id"]).all()
    assert set(instrument.calls) == set(table[["id", "loading", "temperature"]].itertuples(index=False))


def test_after_a_restart_what_the_server_does_not_know_is_in_doubt(start, spec, instrument, robot):
    campaign = start(spec)
    campaign.step()
    instrument.close()
    with closing(Instrument(robot, instrument.port)):
        campaign.step()
        campaign.step()
    assert statuses(campaign) == ["in doubt"] * 2 and len(robot.runs()) == 2


def test_a_server_that_went_away_between_two_experiments_leaves_nothing_in_doubt(start, spec, instrument, monkeypatch):
    campaign = start(spec)
    lab = campaign._workspace.lab()
    submit = lab.submit
    monkeypatch.setattr(lab, "submit", lambda handover: (submit(handover), instrument.close())[0])
    with pytest.raises(LabError, match="cannot be reached"):
        campaign.step()
    assert statuses(campaign) == ["pending", "proposed"]


def test_errors_say_whether_the_recipe_or_the_equipment_failed(start, spec, instrument):
    errors = feature().defined_execution_errors
    instrument.errors = [DefinedExecutionError(errors[name], "see the log") for name in ("Sintered", "NoGas")]
    table = finish(start(f'{spec}cannot_make = ["Sintered"]'))
    assert dict(zip(table["notes"], table["status"], strict=True)) == {
        "Sintered: see the log": "failed",
        "NoGas: see the log": "equipment",
    }


def test_an_answer_without_its_result_is_not_a_zero(start, spec, instrument, monkeypatch):
    responses = feature()["Run"].responses
    whole = responses.to_message

    def without_yield(values):
        message = whole(values)
        message.ClearField("Yield")
        return message

    monkeypatch.setattr(responses, "to_message", without_yield)
    table = finish(start(spec))
    assert table["status"].tolist() == ["in doubt"] * 2 and table["y"].isna().all()


@pytest.mark.parametrize("edit", [("[300, 500]", "[600, 700]"), ("[300, 500]", "[300.5, 400.5]")])
def test_a_value_that_the_instrument_does_not_take_is_not_sent(start, spec, robot, edit):
    campaign = start(spec.replace(*edit))
    with pytest.raises(LabError, match="Temperature was refused"):
        campaign.step()
    assert statuses(campaign) == ["proposed"] * 2 and not robot.runs()


def test_an_unobservable_command_with_a_composition(start, instrument):
    campaign = start(MIXING + lab_table(instrument.port, 60, MIX))
    campaign.step()
    table = campaign.export()
    amounts = table[["Ni", "Cu", "Pt"]].to_dict("records")
    assert instrument.calls == [({k: v for k, v in each.items() if v}, each["Ni"], True) for each in amounts]
    assert table["y_readings"].tolist() == ["12; 14"] * 2


def test_tls_needs_a_certificate_that_is_trusted(folder, robot, certificate):
    with closing(Instrument(robot, key_and_certificate=[path.read_bytes() for path in certificate[::-1]])) as secure:
        assert "ready" in check_lab(folder(SPEC + lab_table(secure.port, 60, f"ca_file = '{certificate[0]}'{COMMAND}")))
        with pytest.raises(LabError, match="cannot be reached"):
            check_lab(folder(SPEC + lab_table(secure.port, 0.5, COMMAND)))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"Reactor"', '"Reaktor"', "Did you mean 'Reactor'"),
        ('"Run"', '"Runn"', 'Did you mean "Run"'),
        ("Loading =", "Load =", 'Did you mean "Loading"'),
        ('"Yield"', '"Yeild"', 'Did you mean "Yield"'),
        ('Sample = "id", ', "", "Run needs Sample"),
        ('"loading"', '"temperature"', "never be told loading"),
        ("{ y =", "{ z =", 'lab.receive: found "z"'),
        ("tls = false", 'ca_file = "absent.pem"', "not a file"),
    ],
)
def test_check_compares_the_spec_with_the_servers_description(folder, spec, old, new, message):
    with pytest.raises(InputError, match=message):
        check_lab(folder(spec.replace(old, new)))


def test_a_doubt_resolved_as_ran_waits_for_a_person_to_bring_its_result(start, spec, instrument, robot):
    campaign = start(spec)
    campaign.step()
    instrument.forget()
    campaign.step()
    first = campaign.export()["id"][0]
    campaign.resolve(first, ran=True, reason="seen in the instrument's log")
    campaign.step()
    assert statuses(campaign) == ["pending", "in doubt"] and len(robot.runs()) == 2


def test_a_run_that_ends_without_a_number_is_not_waited_for(start, spec, robot):
    robot.run = lambda id: {"notes": "no peak", "y": float("nan")}
    campaign = start(spec)
    campaign.step()
    until(lambda: campaign.step() and campaign.export()["notes"][:2].notna().all())
    assert statuses(campaign) == ["in doubt"] * 2


def test_an_unobservable_command_that_gives_only_some_results_is_not_asked_for_more(start, instrument):
    campaign = start(f"budget = 2{MIXING}[objectives.stability]\n{lab_table(instrument.port, 60, MIX)}")
    campaign.step()
    assert not campaign.step().intakes and statuses(campaign)[:2] == ["partial"] * 2
