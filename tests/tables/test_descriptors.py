"""Tables of descriptors, as people save them."""

import pytest

from loopdesign.domain.errors import InputError
from loopdesign.domain.space import Space
from loopdesign.domain.spec_file import parse_spec
from loopdesign.tables.descriptors import read_descriptors

SPEC = """
name = "ligands"
[parameters.ligand]
type = "category"
values = ["a", "V"]
descriptors = "ligands.csv"
[objectives.y]
"""
PLAIN = "ligand,angle\na,100\nV,110.5\nspare,90\n"


@pytest.fixture
def descriptors(tmp_path):
    def read(text):
        (tmp_path / "ligands.csv").write_text(text, encoding="utf-8")
        return read_descriptors(Space(parse_spec(SPEC)), tmp_path)["ligand"]

    return read


@pytest.mark.parametrize(
    "text",
    [
        PLAIN,
        PLAIN.replace("angle", "V"),
        PLAIN.replace("angle\n", "angle\n,deg\n"),
        f"```\n{PLAIN}```\n",
        "angle,ligand\n100,a\n110.5,V\n90,spare\n",
        ",ligand,angle\n0,a,100\n1,V,110.5\n2,spare,90\n",
        "ligand,angle,notes\na,100,lot 7\nV,110.5,\nspare,90,old\n",
    ],
)
def test_only_the_names_and_their_numbers_are_read(descriptors, text):
    assert descriptors(text).T.to_dict("records") == [{"a": 100, "V": 110.5, "spare": 90}]


@pytest.mark.parametrize(
    ("last_row", "says"), [("Total,300.5", 'row 5: found "Total"'), (",300.5", "without a name"), ("#REF!,1", "row 5")]
)
def test_a_row_that_would_skew_the_scale_is_refused(descriptors, last_row, says):
    with pytest.raises(InputError, match=says):
        descriptors(f"{PLAIN}{last_row}\n")


@pytest.mark.parametrize(
    ("content", "says"), [(b"ligand;angle\na;1,250\nV;1.125\n", "could be"), (b"\xb0", "CSV UTF-8")]
)
def test_no_option_is_suggested_that_a_table_of_descriptors_lacks(tmp_path, content, says):
    (tmp_path / "ligands.csv").write_bytes(content)
    with pytest.raises(InputError, match=says) as caught:
        read_descriptors(Space(parse_spec(SPEC)), tmp_path)
    assert "option" not in str(caught.value)
