"""Totals by group of the periodic table, which let trees speak of an untried element."""

import numpy as np
import pytest

from loopdesign.domain.space import Space
from loopdesign.domain.spec_file import parse_spec
from loopdesign.encoding.compositions import describer

SPEC = """
name = "families"
[parameters.catalyst]
type = "composition"
components = ["Li", "Na", "Mg", "La", "Ce", "binder"]
total = 100
[objectives.y]
"""


def test_elements_of_one_group_add_up_and_other_components_are_left_out():
    axis = Space(parse_spec(SPEC)).axes["catalyst"]
    amounts = np.array([[10.0, 15, 4, 20, 16, 35], [0, 0, 0, 0, 0, 100]])
    assert describer("families", axis, None)(amounts) == pytest.approx(np.array([[0.5, 0.2, 0.6], [0, 0, 0]]))
