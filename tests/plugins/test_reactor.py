import itertools

import cantera as ct
import numpy as np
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
        return Bench(folder(SPEC))


def stirred_tanks(count):
    """Conversion and the yields of H2 and CO at the default conditions. Argon is the internal standard."""
    surface = ct.Interface(MECHANISM, "Pt_surf")
    gas = surface.adjacent["gas"]
    gas.TPX = 1173.15, 1e5, "CH4:2, O2:1, AR:3"
    surface.TP = gas.TP
    flow = gas.density * 1e-6 / 0.1  # One cm³ in 100 ms.
    tank = ct.IdealGasReactor(gas, energy="off", clone=True)
    inlet, outlet = ct.Reservoir(gas, clone=True), ct.Reservoir(gas, clone=True)
    wall = ct.ReactorSurface(surface, tank, clone=True)
    ct.PressureController(tank, outlet, primary=ct.MassFlowController(inlet, tank, mdot=flow), K=1e-6)
    network = ct.ReactorNet([tank])
    # The oxygen is gone within the first thousandth of the bed, so the first tanks are the smallest.
    for share in np.diff(np.linspace(0, 1, count + 1) ** 4):
        tank.volume, wall.area = 1e-6 * share, 500e-4 * share
        network.reinitialize()
        network.advance(network.time + 0.1)
        inlet.phase.TDY = tank.phase.TDY
        inlet.syncState()
    methane, hydrogen, monoxide = 100 * tank.phase["CH4", "H2", "CO"].X / tank.phase["AR"].X / (2 / 3)
    return np.array([100 - methane, hydrogen / 2, monoxide])


def test_it_is_the_limit_of_a_chain_of_stirred_tanks():
    # The chain's error falls with the size of its tanks, so two chains extrapolate to plug flow.
    conversion, h2_yield, co_yield = 2 * stirred_tanks(150) - stirred_tanks(75)
    expected = {"conversion": conversion, "h2_yield": h2_yield, "co_yield": co_yield}
    expected |= {"h2_selectivity": 100 * h2_yield / conversion, "co_selectivity": 100 * co_yield / conversion}
    assert convert(**DEFAULTS) == pytest.approx(expected, abs=0.1)


def test_corners_of_the_limits_converge_and_balance():
    corners = itertools.product(*((condition.low, condition.high) for condition in CONDITIONS.values()))
    for corner in itertools.islice(corners, 0, None, 3):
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
