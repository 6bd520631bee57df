import pandas as pd
import pytest

from loopdesign import InputError
from tests.loop.kit import row, spec, tell

TEMPERATURE = '[parameters.T]\ntype = "number"\nrange = [300, 400]\nstep = 1\n'


@pytest.fixture
def campaign(start):
    campaign = start(spec(parameters=TEMPERATURE))
    campaign.tell(pd.DataFrame({"T": range(300, 400, 10), "y": [40, 43, 43, 47, 48, 51, 51, 55, 56, 57]}))
    return campaign


@pytest.fixture
def batch(campaign):
    return campaign.propose(3)


def test_a_sheet_as_expected_gets_no_notice(campaign, batch):
    assert campaign.tell(batch.assign(y=[55, None, 0])).notices == []
    assert tell(campaign, batch.id[1], status="failed").notices == []


@pytest.mark.parametrize("factor", [0.01, 10])
def test_results_in_another_unit_count_and_are_pointed_out_once(campaign, batch, factor):
    filled = batch.assign(y=55 * factor)
    (notice,) = campaign.tell(filled).notices
    assert notice.startswith(f"{batch.id[0]} has y = {55 * factor:g}, where") and "(and 2 more like it)" in notice
    assert row(campaign, batch.id[0]).y == 55 * factor and campaign.tell(filled).notices == []


@pytest.mark.parametrize("column", ["notes", "my yield"])
def test_results_in_another_column_are_missed_aloud(campaign, batch, column):
    (notice,) = campaign.tell(batch.assign(y=None, **{column: 55})).notices
    assert 'found no result under "y"' in notice


def test_a_setting_far_from_the_plan_is_pointed_out_and_again_when_only_its_cell_is_mended(campaign, batch):
    id, planned = batch.id[0], batch["T"][0]
    assert f"T = {planned + 273:g}, where {planned:g} was" in tell(campaign, id, T=planned + 273, y=55).notices[-1]
    assert f"is recorded with {planned + 273:g}" in tell(campaign, id, T=planned, y=55).notices[0]
    campaign.correct(id, {"T": planned}, reason="that was kelvin")
    assert tell(campaign, id, T=planned, y=55).notices == []
    assert len(tell(campaign, batch.id[1], T=batch["T"][1] + 5, y=55).notices) == 1


def test_a_slip_in_an_id_is_told_the_right_one_but_a_strangers_id_is_not(campaign, batch):
    id = batch.id[1]
    for typed in (id[:-1] + "A", id[:-1], id[:5]):
        with pytest.raises(InputError, match=f'Did you mean "{id}"'):
            tell(campaign, typed, y=1)
    with pytest.raises(InputError, match="Check it, or clear the cell"):
        tell(campaign, id[:6] + "AAAA", y=1)
