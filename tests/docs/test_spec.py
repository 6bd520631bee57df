import re

import pytest

from loopdesign.domain.spec import Spec
from tests.docs.kit import PAGES, examples

PAGE = PAGES["docs/spec.md"]


def test_the_reference_lists_exactly_the_keys_that_a_spec_takes():
    schema = Spec.model_json_schema()
    keys = {key for section in [schema, *schema["$defs"].values()] for key in section["properties"]}
    tables = re.findall(r"^\| key \|.*\n((?:\|.*\n)+)", PAGE, re.MULTILINE)
    first_cells = " ".join(row.split("|")[1] for table in tables for row in table.splitlines())
    headings = " ".join(re.findall(r"^#+ .*", PAGE, re.MULTILINE))
    assert {*re.findall(r"`(\w+)`", first_cells), *re.findall(r"`\[+(\w+)", headings)} == keys


@pytest.mark.parametrize("example", examples("docs/spec.md", kind="toml"), ids=lambda example: example.text[8:11])
def test_an_example_starts_as_it_is(start, example):
    assert f'name = "{start(example.text).spec.name}"' in example.text
