import ast
import os
import random
import re
import shutil
import subprocess
from collections import Counter, defaultdict
from decimal import Decimal
from pathlib import Path

import pandas as pd
import pytest
from loopdesign_plugins.liquid.transfers import MOST_STROKES, strokes

from loopdesign import InputError, LabError
from loopdesign.domain.spec_file import parse_spec
from loopdesign.lab import CannotMake, Setting
from loopdesign.lab.registry import open_lab
from loopdesign.testing import Bench, LabContract

ROOT = Path(__file__).parents[2]
EXAMPLE = re.search(r"```toml\n(.*?)```", (ROOT / "docs/labs/liquid.md").read_text(encoding="utf-8"), re.DOTALL)[1]
OT2_PIPETTES = '[{ model = "p20_single_gen2" }, { model = "p300_single_gen2" }]'
PIPETTES = {
    "ot-2": OT2_PIPETTES,
    "flex": '[{ model = "flex_1channel_50" }, { model = "flex_1channel_1000" }]',
    "tecan": "[{ range = [1, 100] }]",
    "table": "[{ range = [1, 10] }, { range = [20, 100] }]",
}
NICKEL, COBALT, CITRATE, WATER = "A1", "B1", "A2", "D6"


def spec_for(robot="ot-2", *edits):
    text = EXAMPLE.replace("review = true\n", "").replace('"ot-2"', f'"{robot}"').replace(OT2_PIPETTES, PIPETTES[robot])
    text = text.replace("opentrons_24_tuberack_nest_2ml_snapcap", "Tubes 24 µ") if robot == "tecan" else text
    for old, new in edits:
        assert old in text
        text = text.replace(old, new, 1)
    return text


def lab_for(robot="ot-2", *edits):
    return open_lab(Setting(Path(), parse_spec(spec_for(robot, *edits))))


def with_stocks(*lines):
    return "[lab.stocks]\n", "[lab.stocks]\n" + "".join(f"{line}\n" for line in lines)


def volumes(lab, **recipe):
    mixture = lab._mixer.mix({"metals": {"Ni": 100.0}, "citrate": 0.0, **recipe})
    return {portion.stocks[0]: float(portion.volume) for portion in mixture.portions}


def outbox(campaign):
    return campaign.folder / "outbox"


def assert_the_record_has_what_these_make(campaign, moves):
    """`moves` are (source, well, µL), as read from what the robot is given."""
    wells = defaultdict(Counter)
    for source, well, volume in moves:
        wells[well][source] += volume
    table = campaign.export()
    assert set(table["status"]) == {"pending"} and set(table["position"]) == set(wells)
    for row in table.itertuples():
        well = wells[row.position]
        nickel, cobalt = 300 * well[NICKEL] / 200, 250 * well[COBALT] / 200
        assert sum(well.values()) == pytest.approx(200)
        assert nickel + cobalt == pytest.approx(50, abs=0.15)
        assert row.Ni == pytest.approx(100 * nickel / (nickel + cobalt), abs=1e-6)
        assert row.citrate == pytest.approx(700 * well[CITRATE] / 200, abs=1e-6)
    assert (table["citrate"] - table["citrate_planned"]).abs().max() == pytest.approx(0.1, abs=0.075)


class TestLiquid(LabContract):
    @pytest.fixture
    def bench(self, folder):
        path = folder(spec_for("ot-2", ("batch_size = 6", "batch_size = 2")))

        def work():
            sheet = path / "outbox/batch-001.csv"
            if sheet.exists() and not list(path.glob("inbox/**/*.csv")):
                pd.read_csv(sheet).assign(activity=1.5).to_csv(path / "inbox/filled.csv", index=False)

        return Bench(path, work=work)


@pytest.fixture
def simulate(tmp_path):
    program = shutil.which("opentrons_simulate", path=f"{ROOT / '.venv-opentrons/bin'}{os.pathsep}{os.environ['PATH']}")
    if not program:
        pytest.skip("the Opentrons simulator is not installed; docs/labs/liquid.md says how")
    environment = os.environ | {"OT_API_CONFIG_DIR": str(tmp_path / "opentrons")}
    return lambda protocol: subprocess.run([program, protocol], env=environment, capture_output=True, text=True)


@pytest.mark.parametrize(("robot", "limits"), [("ot-2", [(1, 20), (20, 300)]), ("flex", [(1, 50), (5, 1000)])])
def test_the_opentrons_simulator_dispenses_what_the_record_says(start, simulate, robot, limits):
    control = "positions = 96\nreference = { metals = { Ni = 5, Co = 95 }, citrate = 10 }"
    campaign = start(spec_for(robot, ("positions = 96", control), ("nickel =", '"Ni \\"µ\\" {0}\'\\n" =')))
    campaign.step()
    result = simulate(outbox(campaign) / "batch-001.py")
    assert result.returncode == 0, result.stderr
    pattern = r"Aspirating (\S+) uL from (\w+) of tubes.*\nDispensing \1 uL into (\w+) of plate"
    moves = [(source, well, float(volume)) for volume, source, well in re.findall(pattern, result.stdout)]
    assert_the_record_has_what_these_make(campaign, moves)
    assert min(volume for *_, volume in moves) < 5, "the Flex's low-volume mode is part of the test"
    for tip in result.stdout.split("Picking up tip")[1:]:
        (least, most) = next(each for each in limits if re.match(rf".*Tip Rack {each[1]} ", tip))
        drawn = re.findall(r"Aspirating (\S+) uL from (\w+)", tip)
        assert all(least <= float(volume) <= most for volume, _ in drawn)
        assert len(drawn) == 1 or {source for _, source in drawn} == {WATER}


def test_the_protocol_stops_if_the_labware_is_smaller_than_the_spec_says(start, simulate):
    campaign = start(spec_for("ot-2", ("corning_96_wellplate_360ul_flat", "nest_96_wellplate_100ul_pcr_full_skirt")))
    campaign.step()
    result = simulate(outbox(campaign) / "batch-001.py")
    assert result.returncode and "holds 100" in result.stderr


def test_names_stay_text_in_a_protocol(start):
    name = '"""\nimport os # {x}'
    campaign = start(spec_for("ot-2", ('"solutions"', '"\\"\\"\\"\\nimport os # {x}"')))
    campaign.step()
    body = ast.parse((outbox(campaign) / "batch-001.py").read_bytes()).body
    assert ast.literal_eval(body[1].value) == {"protocolName": f"{name} batch-001"}


def test_a_worklist_dispenses_what_the_record_says(start):
    campaign = start(spec_for("tecan", ("fills = true", 'fills = true, liquid_class = "Water free"')))
    campaign.step()
    lines = (outbox(campaign) / "batch-001.gwl").read_bytes().split(b"\r\n")
    assert lines.pop() == b"" and lines[-2:] == [b"W;", b"B;"]
    assert re.fullmatch(rb"A;tubes;;Tubes 24 \xb5;24;;\d+\.\d\d;Water free;;;", lines[0])
    records = [line.decode("latin-1").split(";") for line in lines]
    sources, moves = {"1": NICKEL, "2": COBALT, "5": CITRATE, "24": WATER}, []
    for index, aspirate in enumerate(records):
        if aspirate[0] == "A":
            dispense, after = records[index + 1 : index + 3]
            column, row = divmod(int(dispense[4]) - 1, 8)
            assert len(dispense) == 11 and dispense[:2] == ["D", "plate"] and dispense[6] == aspirate[6]
            assert 1 <= float(aspirate[6]) <= 100 and (after[0] == "W" or sources[aspirate[4]] == WATER)
            moves.append((sources[aspirate[4]], f"{'ABCDEFGH'[row]}{column + 1}", float(dispense[6])))
    assert_the_record_has_what_these_make(campaign, moves)


def test_a_transfer_table_and_its_results(start):
    campaign = start(spec_for("table"))
    campaign.step()
    table = pd.read_csv(outbox(campaign) / "batch-001-transfers.csv")
    assert_the_record_has_what_these_make(campaign, table[["source", "well", "volume (µL)"]].to_numpy())
    needed = pd.read_csv(outbox(campaign) / "batch-001-stocks.csv").set_index("stock")["needed (µL)"]
    drawn = table.groupby("stock")["volume (µL)"].sum()
    assert (needed - drawn).to_dict() == pytest.approx({"water": 100, "nickel": 0, "cobalt": 0, "citrate": 0})
    made = campaign.export()["citrate"]
    campaign.tell(pd.read_csv(outbox(campaign) / "batch-001.csv").assign(activity=2.0))
    assert campaign.export()["citrate"].equals(made) and not campaign.status()["conflicts"]


def test_the_tests_of_a_sweep_share_one_well(start):
    sweep = '[parameters.temperature]\ntype = "number"\nsweep = [300, 400]\n[objectives'
    campaign = start(spec_for("table", ("[objectives", sweep)))
    campaign.step()
    table = pd.read_csv(outbox(campaign) / "batch-001-transfers.csv")
    assert table["well"].nunique() == 3
    assert_the_record_has_what_these_make(campaign, table[["source", "well", "volume (µL)"]].to_numpy())


def test_a_reviewed_batch_with_added_experiments_gets_wells_for_them(start):
    wells = ("positions = 96", 'positions = ["B2", "B3", "B4", "C2", "C3", "C4"]')
    campaign = start(spec_for("table", wells, ("[lab]", "[lab]\nreview = true")))
    campaign.step()
    assert not list(outbox(campaign).glob("*"))
    campaign.add({"metals": {"Ni": 50, "Co": 50}, "citrate": 70})
    campaign.approve(*campaign.awaiting_review()["id"])
    campaign.step()
    assert pd.read_csv(outbox(campaign) / "batch-002.csv")["plate well"].tolist() == ["B2"]
    assert set(pd.read_csv(outbox(campaign) / "batch-002-transfers.csv")["well"]) == {"B2"}
    assert "robot's file" in campaign.status()["next"]


def test_no_two_samples_share_a_well(start):
    campaign = start(spec_for("table", ("[lab]", "[lab]\nreview = true")))
    first, recipe = campaign.step().proposed[0], {"metals": {"Ni": 50, "Co": 50}, "citrate": 70}
    campaign.reject(first.id, reason="dull")
    for _ in range(3):
        campaign.add(recipe)
    with pytest.raises(InputError, match="has its position, A1"):
        campaign.reinstate(first.id, reason="not so dull")
    campaign.approve(*campaign.awaiting_review()["id"])
    campaign.step()
    for batch, samples, column in (("batch-001", 6, "position"), ("batch-002", 2, "plate well")):
        wells = pd.read_csv(outbox(campaign) / f"{batch}.csv")[column]
        filled = pd.read_csv(outbox(campaign) / f"{batch}-transfers.csv").groupby("well")["volume (µL)"].sum()
        assert len(filled) == samples and filled.to_dict() == pytest.approx(dict.fromkeys(wells, 200))


def test_strokes_are_within_one_pipettes_range_and_as_few_as_can_be():
    options, draw = lab_for("table").options, random.Random(0)
    for volume in [Decimal(draw.randrange(int(10 ** draw.uniform(1, 4.5)))) / 10 for _ in range(500)]:
        counts = range(1, MOST_STROKES + 1)
        possible = [n for n in counts for least, most in [(1, 10), (20, 100)] if n * least <= volume <= n * most]
        found = strokes(options, volume)
        assert len(found) == min(possible, default=0)
        assert not found or sum(stroke for _, stroke in found) == volume
        assert all(pipette.limits[0] <= stroke <= pipette.limits[1] for pipette, stroke in found)


def test_a_weaker_stock_is_used_only_for_what_the_stronger_cannot_give():
    weak = 'weak = { rack = "tubes", well = "C1", volume = 900, gives = "citrate", concentration = 7 }'
    lab = lab_for("ot-2", with_stocks(weak))
    assert volumes(lab, citrate=3.5) == {"nickel": 33.3, "citrate": 1.0, "water": 165.7}
    assert volumes(lab, citrate=0.7) == {"nickel": 33.3, "weak": 20.0, "water": 146.7}


def test_when_picks_a_stock_by_a_molecules_name():
    ligand = '[parameters.ligand]\ntype = "molecule"\nvalues = { amine = "NCCN", acid = "CC(=O)O" }\n[objectives'
    amine = 'amine = { rack = "tubes", well = "C1", volume = 900, dose = 12.5, when = { ligand = "amine" } }'
    lab = lab_for("ot-2", ("[objectives", ligand), with_stocks(amine))
    assert volumes(lab, ligand="NCCN") == {"nickel": 33.3, "amine": 12.5, "water": 154.2}
    assert volumes(lab, ligand="CC(=O)O") == {"nickel": 33.3, "water": 166.7}


def test_the_usual_diluent_does_not_stand_in_for_a_recipes_own_solvent():
    solvent = '[parameters.solvent]\ntype = "category"\nvalues = ["water", "DMF"]\n[objectives'
    dmf = 'dmf = { rack = "tubes", well = "C1", volume = 900, fills = true, when = { solvent = "DMF" } }'
    lab = lab_for("ot-2", ("[objectives", solvent), ("fills = true }", f"fills = true }}\n{dmf}"))
    for name, stock in (("DMF", "dmf"), ("water", "water")):
        assert lab._mixer.mix({"metals": {"Ni": 100.0}, "citrate": 0.0, "solvent": name}).portions[-1].stocks == [stock]


@pytest.mark.parametrize(
    ("citrate", "why"), [(0.014, "takes 0.004 µL"), (600, "take 204.7 µL"), (582, "leaves 0.4 µL to fill")]
)
def test_a_recipe_beyond_the_pipettes_or_the_well_cannot_be_made(citrate, why):
    with pytest.raises(CannotMake, match=why):
        volumes(lab_for(), citrate=citrate)


def test_a_recipe_that_cannot_be_made_is_left_out_and_failed(start):
    campaign = start(spec_for("table", ("concentration = 700", "concentration = 150")))
    campaign.step()
    table = campaign.export()
    failed, rest = table[table["status"] == "failed"], table[table["status"] == "pending"]
    assert len(failed) and len(rest) and failed["notes"].str.contains("more than the 200 µL").all()
    assert failed["citrate"].min() > 120 >= rest["citrate"].max()
    assert set(pd.read_csv(outbox(campaign) / "batch-001.csv")["id"]) == set(rest["id"])
    assert set(pd.read_csv(outbox(campaign) / "batch-001-transfers.csv")["well"]) == set(rest["position"])


def test_a_spare_tube_takes_over(start):
    spare = 'first = { rack = "tubes", well = "C6", volume = 350, dead_volume = 50, fills = true }'
    campaign = start(spec_for("table", with_stocks(spare)))
    campaign.step()
    drawn = pd.read_csv(outbox(campaign) / "batch-001-transfers.csv").groupby("stock")["volume (µL)"].sum()
    assert 200 < drawn["first"] <= 300 and drawn["water"] > 0


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (("volume = 2000", "volume = 500"), "µL of water, where `volume` is 500"),
        (('"p20_single_gen2"', '"p20_single_gen2", tips = 1'), "tips for p20_single_gen2, where `tips` is 1"),
        (("water =", "# water ="), "none fills up"),
        (
            (
                "[lab.stocks]",
                "".join(f'racks.r{n} = {{labware="x", rows=1, columns=1}}\n' for n in range(8)) + "[lab.stocks]",
            ),
            "needs 12 slots",
        ),
    ],
)
def test_a_batch_that_the_deck_cannot_serve_waits_until_it_can(start, edit, message):
    campaign = start(spec_for("ot-2", edit))
    with pytest.raises(LabError, match=message):
        campaign.step()
    assert set(campaign.export()["status"]) == {"proposed"} and not list(outbox(campaign).glob("*"))
    (campaign.folder / "campaign.toml").write_text(spec_for(), encoding="utf-8")
    campaign.step()
    assert campaign.export()["status"].tolist() == ["pending"] * 6 and (outbox(campaign) / "batch-001.py").exists()


@pytest.mark.parametrize(
    ("robot", "old", "new", "message"),
    [
        ("ot-2", "step = 10", "step = 1", "citrate = 1 takes 0.286 µL"),
        ("ot-2", "cobalt =", "# cobalt =", "none gives metals.Co"),
        ("ot-2", '"metals.Ni"', '"metal.Ni"', 'Did you mean "metals.Ni"'),
        ("ot-2", "{ metals = 0.5 }", "{ metal = 0.5 }", 'no stock gives "metal"'),
        ("ot-2", "well_volume = 200", "well_volume = 400", "more than the 360 µL"),
        ("ot-2", '"B1"', '"A1"', "nickel and cobalt are both in A1"),
        ("ot-2", '"D6"', '"E6"', "which tubes does not have"),
        ("ot-2", "positions = 96", "positions = 384", "design.positions"),
        ("ot-2", "p20_single_gen2", "flex_1channel_50", "one or two of p20_single_gen2"),
        ("ot-2", '"p20_single_gen2"', '"p20_single_gen2", range = [0.5, 20]', "covers 1 to 20"),
        ("ot-2", "fills = true", "dose = 0.5", "no pipette can move 0.5"),
        ("ot-2", "fills = true", 'fills = true, when = { citrate = "x" }', "expected a category"),
        ("tecan", "well_volume = 200", "well_volume = 200\nresolution = 0.004", "lab.resolution"),
        ("tecan", "fills = true", 'fills = true, liquid_class = "a;b"', "no semicolon"),
        ("tecan", "fills = true", f'fills = true, liquid_class = "{"x" * 33}"', "at most 32"),
        ("tecan", "fills = true", 'fills = true, liquid_class = "H₂O"', "Latin-1"),
    ],
)
def test_a_faulty_deck_is_refused_with_the_spec(robot, old, new, message):
    with pytest.raises(InputError, match=message):
        lab_for(robot, (old, new))
