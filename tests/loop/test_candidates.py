import pytest

from loopdesign.domain.errors import InputError
from loopdesign.domain.spec_file import parse_spec
from loopdesign.loop.candidates import Candidates
from loopdesign.tables.structures import Shelf

SPEC = """
name = "x"
[candidates]
file = "pool.csv"
[objectives.y]
[parameters.catalyst]
type = "composition"
components = ["Mn", "Y"]
[parameters.support]
type = "category"
[parameters.T]
type = "number"
scale = "log"
"""
POOL = "id,Mn,Y,support,T,y,lot,P\n7,2,,None,800,9.5,007,1\n8,0,0,NA,900,3.5,1E3,0\n"


@pytest.fixture
def candidates(folder):
    def read(pool, more=""):
        spec = parse_spec(SPEC + more)
        return Candidates(spec, Shelf(folder(SPEC + more, {"pool.csv": pool})), spec.candidates)

    return read


def test_values_come_from_the_table_and_no_total_is_assumed(candidates):
    columns = {name: list(cells) for name, cells in candidates(POOL).columns.items()}
    assert columns == {"catalyst": [{"Mn": 2}, {}], "support": ["None", "NA"], "T": [800, 900]}


def test_other_columns_travel_untouched_but_results_do_not(candidates):
    assert candidates(POOL).carried(1) == {"lot": "1E3", "P": 0, "candidate_id": 8}


def test_a_parameter_that_the_spec_settles_needs_no_column(candidates):
    more = '[parameters.p]\ntype = "number"\nfixed = 1.5\n[parameters.hours]\ntype = "number"\nsweep = [4, 2]\n'
    columns = candidates(POOL, more).columns
    assert (list(columns["p"]), list(columns["hours"])) == ([1.5, 1.5], [2, 2])


def test_costs_come_from_their_column(candidates):
    assert candidates(POOL, '[cost]\ncolumn = "P"').costs.tolist() == [1, 0]
    with pytest.raises(InputError, match=r'no column "lots"\. Did you mean "lot"'):
        candidates(POOL, '[cost]\ncolumn = "lots"')


def test_every_faulty_cell_is_listed_once(candidates):
    with pytest.raises(InputError) as caught:
        candidates(
            "Mn,support,T,price\n1,,800,1\n1,a,hot,1\n1,a,0,1\n1,a,800,\n1,a,800,1\n", '[cost]\ncolumn = "price"'
        )
    assert str(caught.value).splitlines() == [
        'pool.csv, row 2, column "support": found nothing for support. Fill it in, or set `blank` in the spec.',
        'pool.csv, row 3, column "T": found "hot", expected a number.',
        'pool.csv, row 4, column "T": T must be above zero for scale = "log".',
        'pool.csv, row 5, column "price": expected a cost of zero or more.',
        "No candidates were read. Mend the file, or leave those rows out with skip_rows = [2, 3, 4, 5].",
    ]


@pytest.mark.parametrize(("pool", "expected"), [("Mn,support,T\n", "no rows"), ("Mn,support\n1,a\n", 'no column "T"')])
def test_a_table_that_offers_nothing_is_refused(candidates, pool, expected):
    with pytest.raises(InputError, match=expected):
        candidates(pool)


def test_an_edit_of_the_file_is_noticed(candidates, tmp_path):
    read = candidates(POOL)
    assert read.is_current()
    next(tmp_path.rglob("pool.csv")).write_text(POOL + "9,1,1,MgO,700,,,\n")
    assert not read.is_current()
