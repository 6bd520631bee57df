import itertools
import re
import string

from loopdesign.domain.ids import make_id, tidy_id


def slips(id):
    for place, character in itertools.product(range(len(id)), string.ascii_uppercase + string.digits):
        yield id[:place] + character + id[place + 1 :]
    for first, second in itertools.combinations(range(len(id)), 2):
        characters = list(id)
        characters[first], characters[second] = id[second], id[first]
        yield "".join(characters)


def test_a_slip_or_a_swap_never_gives_an_id_of_any_campaign():
    # So many campaigns that, without the check letter, most slips would hit another's id.
    numbers = (12, 13, 21, 102, 1002, 12345, 12354)
    valid = {make_id(number, str(salt)) for number in numbers for salt in range(12_000)}
    for id in sorted(valid)[::400]:
        assert valid & set(slips(id)) <= {id}


def test_an_id_is_neither_a_number_nor_a_date_to_a_spreadsheet():
    assert all(re.fullmatch(r"E\d{4,}-[^AEIOUY\d]{4}", make_id(number, "x")) for number in range(1, 20_000, 7))


def test_an_id_is_found_as_people_type_it():
    id = make_id(12, "x")
    assert {tidy_id(f" {id.lower()}\u00a0"), tidy_id(id.replace("-", "–")), tidy_id(id.replace("-", "‑"))} == {id}
