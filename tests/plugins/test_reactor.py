import itertools

import cantera as ct
import pytest
from loopdesign_plugins.reactor import CONDITIONS, MECHANISM, convert

from loopdesign import InputError
from loopdesign.testing import Bench, LabContract

SPEC = """
name = "syngas"
batch_size = 3
[parameters.temperature]
type = "number"
range = [700, 1100]
unit = "°C"
[parameters.ch4_to_o2]
type = "number"
values = [1.5, 2, 3]
[objectives.conversion]
[outcomes.h2_selectivity]
[lab]
plugin = "reactor"
"""
DEFAULTS = {name: condition.default for name, condition in CONDITIONS.items()}


class TestReactor(LabContract):
    @pytest.fixture
    def bench(self, folder):
        return Bench(folder(SPEC.replace("batch_size = 3", "batch_size = 2")))


def plug_flow():
    """The default conditions in Cantera's FlowReactor. Argon is the internal standard."""
    surface = ct.Interface(MECHANISM, "Pt_surf")
    gas = surface.adjacent["gas"]
    gas.TPX = 1173.15, 1e5, "CH4:2, O2:1, AR:3"
    surface.TP = gas.TP
    bed = ct.FlowReactor(gas, clone=True)
    bed.area, bed.surface_area_to_volume_ratio, bed.energy_enabled = 1e-4, 5e4, False
    bed.mass_flow_rate = gas.density * 1e-4 * 0.03  # 3 mm in 100 ms.
    ct.ReactorSurface(surface, bed, clone=True)
    ct.ReactorNet([bed]).advance(0.003)
    methane, hydrogen, monoxide = 100 * bed.phase["CH4", "H2", "CO"].X / bed.phase["AR"].X / (2 / 3)
    conversion = 100 - methane
    selectivities = {"h2_selectivity": 50 * hydrogen / conversion, "co_selectivity": 100 * monoxide / conversion}
    return {"conversion": conversion, "h2_yield": hydrogen / 2, "co_yield": monoxide, **selectivities}


def test_the_chain_of_tanks_is_near_plug_flow_and_tends_to_it(monkeypatch):
    expected = plug_flow()
    assert convert(**DEFAULTS) == pytest.approx(expected, abs=0.6)
    monkeypatch.setattr("loopdesign_plugins.reactor.TANKS", 400)
    assert convert(**DEFAULTS) == pytest.approx(expected, abs=0.1)


def test_corners_of_the_limits_converge_and_balance():
    corners = itertools.product(*((condition.low, condition.high) for condition in CONDITIONS.values()))
    for corner in itertools.islice(corners, 0, None, 7):
        results = convert(*corner)
        assert all(-1e-6 < value < 100 + 1e-6 for value in results.values()), corner
        # What does not end as CO or H2 was burnt, with no more oxygen than was fed.
        burnt = 4 * results["conversion"] - results["co_yield"] - 2 * results["h2_yield"]
        assert burnt <= 200 / corner[2] * 1.0001, corner


def test_a_campaign_gets_the_computed_results_and_says_that_they_are_simulated(start):
    campaign = start(SPEC)
    campaign.step()
    table = campaign.export()
    for row in table.itertuples():
        expected = convert(**DEFAULTS | {"temperature": row.temperature, "ch4_to_o2": row.ch4_to_o2})
        assert row.conversion == pytest.approx(expected["conversion"], abs=0.01)
    assert len(table) == 3 and table["simulated"].all()


def test_a_candidate_beyond_the_limits_fails_alone(start):
    spec = SPEC.replace("range = [700, 1100]", "").replace("[lab]", '[candidates]\nfile = "pool.csv"\n[lab]')
    campaign = start(spec, {"pool.csv": "temperature,ch4_to_o2\n20,2\n800,2\n900,2\n"})
    campaign.step()
    assert campaign.export().sort_values("temperature")["status"].tolist() == ["failed", "done", "done"]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("parameters.ch4_to_o2", "parameters.ratio", "has only the numbers"),
        ('"°C"', '"K"', 'found "K"'),
        ("1100", "1500", "goes from 700 to 1200"),
        ("objectives.conversion", "objectives.coke", 'cannot compute "coke"'),
    ],
)
def test_what_the_reactor_cannot_do_is_refused_at_the_start(start, old, new, message):
    with pytest.raises(InputError, match=message):
        start(SPEC.replace(old, new))
