import copy
import random
import tomllib

import pytest

from loopdesign.domain.errors import InputError
from loopdesign.domain.spec import Spec
from loopdesign.domain.spec_file import describe_changes, parse_spec, read_spec_text, validate

NAME = 'name = "x"\n'
NUMBER = '[parameters.t]\ntype = "number"\n'
GOAL = "[objectives.y]\n"
BASE = NAME + GOAL + NUMBER + "range = [0, 10]\n"
MIX = BASE + '[parameters.c]\ntype = "composition"\ncomponents = ["Li", "Na", "Mn"]\n'


def refusal(text):
    with pytest.raises(InputError) as caught:
        parse_spec(text)
    return str(caught.value)


def test_a_name_a_parameter_and_an_objective_are_enough():
    spec = parse_spec(BASE)
    assert (spec.seed, spec.batch_size, spec.budget, spec.lab.plugin) == (0, 8, None, "sheet")
    assert (spec.diversity.min_distance, spec.design.replicates, spec.objectives["y"].goal) == (0, 1, "max")


MISTAKES = [
    (BASE + "stpe = 1", 'parameters.t.stpe: unknown key. Did you mean "step"?'),
    (BASE + "budget = 9", "parameters.t.budget: unknown key. It belongs at the top of the file"),
    ("min_distance = 0.1\n" + BASE, "min_distance: unknown key. It belongs under [diversity]."),
    (BASE + "total = 100", 'It belongs under [parameters.NAME] with type = "composition".'),
    (NAME + GOAL + "at_least = 3\n" + NUMBER + "fixed = 1", "[outcomes.NAME]"),
    (BASE + "[objective.z]", 'objective: unknown key. Did you mean "objectives"?'),
    (BASE + '[[history]]\nfile = "a.csv"\nshet = "b"', 'history[1].shet: unknown key. Did you mean "sheet"?'),
    (MIX + 'groups = [{components = ["Li"], atmost = 1}]', 'c.groups[1].atmost: unknown key. Did you mean "at_most"?'),
    (BASE + '[parameters.groups]\ntype = "category"\nvalue = ["a"]', "groups.value: unknown key. It belongs under"),
    (BASE + '[constraints]\nrule = "t < 5"', "Head it [[constraints]], with double brackets"),
    (BASE + '[[candidates]]\nfile = "a.csv"', "expected a [section] of keys"),
    (GOAL + NUMBER + "fixed = 1", "name: missing. Add it."),
    (NAME + NUMBER + "fixed = 1", "objectives: missing"),
    (NAME + GOAL + '[parameters.t]\ntype = "float"', 'found "float" as `type`, expected "number"'),
    (NAME + GOAL + "[parameters.t]\nrange = [0, 1]", "parameters.t: found nothing as `type`"),
    (NAME + GOAL + "[parameters]\nt = 5", "parameters.t: found 5, expected a [section] of keys"),
    (NAME + GOAL + 'goal = "maximise"\n' + NUMBER + "fixed = 1", 'found "maximise", expected "max", "min" or "target"'),
    (BASE + 'step = "ten"', 'parameters.t.step: found "ten", expected a number.'),
    (BASE + "step = nan", "step: found NaN, expected a finite number."),
    (BASE + "step = -1", "step: found -1, expected more than 0."),
    (BASE + "shared = 0", 'shared: found 0, expected "batch" or more than 0.'),
    (NAME + GOAL + NUMBER + "range = [1]", "range: found [1], expected two values"),
    (NAME + GOAL + NUMBER + "range = [0,5, 1,5]", "range: found [0, 5, 1, 5], expected two values"),
    ("batch_size = 2.5\n" + BASE, "batch_size: found 2.5, expected a whole number."),
    (MIX + "total = [100]", "total: found [100], expected a number or two values"),
    (MIX + "total = 100\nmin_amount = {Li = -1}", "min_amount.Li: found -1, expected at least 0."),
    ("batch_size = true\n" + BASE, "batch_size: found true, expected a number."),
    (BASE + "shared = true", 'parameters.t.shared: found true, expected "batch" or a number.'),
    (NAME + GOAL + NUMBER + "values = [5, true]", "values[2]: found true, expected a number."),
    (BASE + '[parameters.s]\ntype = "category"\nvalues = [true, false]', 'expected text in "quotes"'),
    (NAME + GOAL + NUMBER + "range = [9, 1]", "`range` is [9, 1]. Put the lower end first."),
    (NAME + GOAL + NUMBER + "range = [1, 1]", "Write fixed = 1."),
    (NAME + GOAL + NUMBER, "parameters.t: found no `range`, `values` or `fixed`"),
    (BASE + "step = 20", "more than the range spans"),
    (BASE + "step = 1e-30", "too fine"),
    (BASE + "fixed = 3", "found both `range` and `fixed`"),
    (BASE + 'scale = "log"', "needs values above zero, found 0"),
    (MIX, "parameters.c: found no `total`"),
    (MIX + "total = 100\nstep = 3", "`total` (100) cannot be made in steps of 3"),
    (MIX + "total = 100\nmin_components = 3\nmin_amount = 40", "add up to 120, more than `total` (100)"),
    (MIX + "total = 100\nbounds = {Li = [0, 9], Na = [0, 9], Mn = [0, 9]}", "add up to 27, less than `total`"),
    (MIX + 'total = 100\nrequired = ["Li", "Na"]\nmax_components = 1', "2 components are required, but at most 1"),
    (MIX + 'total = 100\nrequired = ["Li"]\nbounds = {Li = [0, 0]}', "Li is required, but `bounds` allows at most 0"),
    (MIX + 'total = 100\nrequired = ["mn"]', 'not in `components`. Did you mean "Mn"?'),
    (MIX + 'total = 100\nslots = [["A", "x"], ["B", "x"]]', '`slots` has "x" more than once'),
    (BASE + '[parameters.m]\ntype = "molecule"\nvalues = ["ethanol"]', 'found "ethanol", expected SMILES'),
    (BASE + '[parameters.m]\ntype = "molecule"\nvalues = ["CCO", "OCC"]', "more than once"),
    (BASE + '[parameters.id]\ntype = "number"\nfixed = 1', '"id" cannot be a name here'),
    (BASE + 'column = "y"', '"y" already names parameters.t'),
    (BASE + 'formerly = "y"', '"y" already names parameters.t'),
    (BASE + "[outcomes.s]\nat_least = 5\nat_most = 1", "`at_least` (5) is not below `at_most` (1)"),
    (BASE + '[[constraints]]\nif = "t > 1"', "constraints[1]: give either `rule` or `forbid`"),
    (BASE + '[[constraints]]\nrule = "t > 1"\nif = ""', 'constraints[1].if: found "", expected some text'),
    (BASE + '[[diversity.limits]]\nparameter = "T"\nat_most = 1', 'found "T". Did you mean "t"?'),
    (BASE + '[[history]]\nfile = "a"\nurl = "b"', "found `url` without `sha256`"),
    (BASE + '[[history]]\nfile = "a"\nsha256 = "abc"', 'sha256: found "abc", expected the 64 hexadecimal digits'),
    (MIX + "total = 100\n[design]\nreference = {t = 1}", "design.reference.c: missing"),
    (BASE + '[design]\nreference = {t = "hot"}', "design.reference.t: found 'hot', expected a number"),
    (BASE + "[design]\npositions = 6", "found 6 for 8 samples"),
    (BASE + '[parameters.s]\ntype = "number"\nsweep = [1, 2, 3]', "Use a multiple of 3"),
    (BASE + "unit = “°C”", "line 6, column 8), in `unit = “°C”`. Replace the curly quotes"),
    (BASE + "unit = bar", 'Put text in "quotes"'),
    (BASE + "step = 0,5", "Write decimals with a point"),
    (BASE + "step = 5 °C", "Write the number alone"),
    (BASE + "step\u00a0= 5", "non-breaking space"),
    (BASE + "[design]\nrandomise = False", "in lower case"),
    (BASE + "range = [0, 5]", "It is there twice"),
    (BASE + "[parameters.Temp (C)]", 'as in [parameters."Temp (C)"]'),
    (BASE + '[[history]]\nfile = "C:\\Users\\a.csv"', "Write paths with /"),
]


@pytest.mark.parametrize(("text", "expected"), MISTAKES, ids=[expected[:40] for _, expected in MISTAKES])
def test_a_mistake_is_refused_with_its_key_and_fix(text, expected):
    message = refusal(text)
    assert message.startswith("campaign.toml")
    assert expected in message


def test_all_faulty_keys_are_listed_once_each():
    lines = refusal("seed = -1\n" + MIX + 'total = "all"\nmin_amount = {Li = -1}').splitlines()
    keys = ["seed", "parameters.c.total", "parameters.c.min_amount.Li"]
    assert [line.removeprefix("campaign.toml, ").split(":")[0] for line in lines] == keys


def test_a_key_that_slipped_under_lab_is_sent_to_the_top(start):
    with pytest.raises(InputError, match=r"lab\.budget: unknown key\. It belongs at the top"):
        start(BASE + "[lab]\nbudget = 10")


def test_a_plugins_option_is_refused_with_its_description(start):
    with pytest.raises(InputError, match=r'lab\.function: found "measure", expected "lab\.py:measure"'):
        start(BASE + '[lab]\nplugin = "python"\nfunction = "measure"')


def test_harmless_spellings_are_taken():
    text = BASE + f'[parameters.s]\ntype = "category"\nvalues = [1, 2]\n[[history]]\nfile = "a"\nsha256 = "{"AB" * 32}"'
    spec = parse_spec(text + "\n[diversity]\nclusters = true")
    assert (spec.parameters["s"].values, spec.history[0].sha256) == (["1", "2"], "ab" * 32)
    assert spec.diversity.clusters is True


def test_notepads_file_reads_the_same(tmp_path):
    (tmp_path / "campaign.toml").write_bytes(BASE.replace("\n", "\r\n").encode("utf-8-sig"))
    assert parse_spec(read_spec_text(tmp_path)) == parse_spec(BASE)


def test_a_file_that_cannot_be_read_says_why(tmp_path):
    with pytest.raises(InputError, match="loopdesign init"):
        read_spec_text(tmp_path)
    (tmp_path / "campaign.toml").write_text(BASE + 'unit = "°C"', encoding="cp1252")
    with pytest.raises(InputError, match="Save it as UTF-8"):
        read_spec_text(tmp_path)
    with pytest.raises(InputError, match="Name the campaign's folder"):
        read_spec_text(tmp_path / "campaign.toml")


FULL = (
    MIX
    + """total = 100
step = 1
min_amount = {Li = 2}
bounds = {Na = [0, 50]}
groups = [{components = ["Li", "Na"], at_most = 1}]
slots = [["a", "b"]]
[parameters.m]
type = "molecule"
values = {water = "O", ethanol = "CCO"}
shared = 2
[[constraints]]
rule = "t < 5"
[[diversity.limits]]
parameter = "c"
at_most = 3
[design]
reference = {t = 1, c = {Mn = 100}}
positions = 24
[stop]
target = {y = 5}
[[history]]
file = "a.csv"
skip_rows = [2]
"""
)


def test_no_value_or_key_in_the_wrong_place_ends_in_a_traceback():
    rng, whole, refused = random.Random(0), tomllib.loads(FULL), 0
    junk = [True, 0, -1, 2.5, 1e300, 10**400, "", "x", [], [1], [[1, 2]], ["a", "b"], [{}], {}, {"type": []}, {"a": 1}]

    def places(node):
        for key in node if isinstance(node, dict) else range(len(node)):
            yield node, key
            if isinstance(node[key], dict | list):
                yield from places(node[key])

    for _ in range(1500):
        data = copy.deepcopy(whole)
        (node, key), (_, other) = rng.sample(list(places(data)), 2)
        node[str(other) if isinstance(node, dict) and rng.random() < 0.3 else key] = rng.choice(junk)
        try:
            validate(Spec, data)
        except InputError as error:
            refused += 1
            assert "something else" not in str(error)
    assert 1000 < refused < 1500


def test_an_edit_is_told_key_by_key():
    edited = FULL.replace('"Li", "Na", "Mn"', '"Li", "Na", "Mg"').replace("t < 5", "t < 4").replace("step = 1\n", "")
    assert describe_changes(FULL, "budget = 9 # more\n" + edited) == [
        'parameters.c.components: added "Mg"',
        'parameters.c.components: removed "Mn"',
        "parameters.c.step: removed",
        'constraints[1].rule: "t < 5" is now "t < 4"',
        "budget: added, 9",
    ]


def test_a_renaming_is_described_as_one_with_whatever_else_changed():
    old, new = '[objectives.y]\ngoal = "max"', '[objectives.rate]\nformerly = "y"\ngoal = "min"'
    assert describe_changes(old, new) == ["objectives.y: renamed to rate", 'objectives.rate.goal: "max" is now "min"']
