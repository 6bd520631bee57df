"""Shapley values against the shap library, and the effects against functions whose structure is known."""

import numpy as np
import pytest

from loopdesign.domain.space import Space
from loopdesign.domain.spec_file import parse_spec
from loopdesign.explanation.effects import Effects
from loopdesign.explanation.findings import Factor
from loopdesign.explanation.probe import Probe
from loopdesign.explanation.shapley import shapley_values

NUMBERS = "".join(f'parameters.{name} = {{type = "number", range = [0, 1]}}\n' for name in "abcde")
MIXTURE = """
parameters.mix = {type = "composition", components = ["Li", "Na", "K", "Mn"], total = 100}
parameters.t = {type = "number", range = [0, 1]}
"""
BLENDING = np.array([0.1, 0.0, -0.05, 0.02])


def probe_of(parameters, function, tried):
    return Probe(Space(parse_spec(f'name = "x"\nobjectives.y = {{}}\n{parameters}')), function, tried)


def mixtures(count=300):
    """One to four components of each."""
    rng = np.random.default_rng(0)
    amounts = rng.uniform(1, 5, (count, 4)) * (rng.random((count, 4)) < 0.6)
    amounts = amounts[amounts.any(axis=1)]
    return np.column_stack([100 * amounts / amounts.sum(1, keepdims=True), rng.random(len(amounts))])


def pairwise(x):
    return np.sin(3 * x[:, 0]) + 4 * x[:, 1] * x[:, 2] + 0.3 * x[:, 3]


def tangled(x):
    return pairwise(x) + 5 * x[:, 0] * x[:, 1] * x[:, 3] ** 2


@pytest.mark.parametrize(("function", "share"), [(pairwise, 1e-9), (tangled, 0.02)])
def test_shapley_values_are_those_of_the_shap_library(function, share):
    import shap

    rng = np.random.default_rng(0)
    background, row = rng.random((64, 5)), np.array([0.9, 0.8, 0.1, 0.95, 0.5])
    (ours,) = shapley_values(probe_of(NUMBERS, function, background), row[None], background, rng)
    # With five factors it tries all the coalitions, so it is exact.
    theirs = shap.KernelExplainer(function, background).shap_values(row, l1_reg=False, silent=True)
    assert ours == pytest.approx(theirs, abs=share * np.abs(theirs).max())
    assert ours[4] == 0
    assert ours.sum() == pytest.approx(function(row[None])[0] - function(background).mean(), abs=1e-12)


def test_a_mixture_keeps_its_total_and_its_values_add_up_despite_unknown_numbers():
    def function(rows):
        assert rows[:, :4].sum(axis=1) == pytest.approx(100) and (rows[:, :4] >= 0).all()
        return np.sqrt(rows[:, 0] * rows[:, 3]) + rows[:, 1] * np.nan_to_num(rows[:, 4], nan=0.5)

    tried, row = mixtures(), np.array([0, 30, 0, 70, 0.2])
    tried[::3, 4] = np.nan
    probe = probe_of(MIXTURE, function, tried)
    values = shapley_values(probe, row[None], tried[:20], np.random.default_rng(0))
    assert values.sum() == pytest.approx(function(row[None])[0] - function(tried[:20]).mean())
    effects = Effects(probe, np.random.default_rng(0))
    assert effects.dependence() and effects.interactions() and effects.components()


def test_importance_dependence_and_interactions_match_the_formula():
    rng = np.random.default_rng(0)
    tried = rng.random((500, 5))
    effects = Effects(probe_of(NUMBERS, lambda x: 6 * x[:, 0] + 8 * (x[:, 1] - 0.5) * (x[:, 2] - 0.5), tried), rng)
    sizes = {factor.parameter: size for factor, size in effects.importance()}
    # A uniform number has the variance 1/12.
    assert sizes == pytest.approx({"a": 6 / 12**0.5, "b": 8 / 12, "c": 8 / 12}, rel=0.12)
    first = effects.dependence()[0]
    assert first.factor == Factor("a") and np.diff(first.means) / np.diff(first.levels) == pytest.approx(6)
    (pair,) = effects.interactions()
    assert set(pair.factors) == {Factor("b"), Factor("c")} and pair.strength == pytest.approx(8 / 12, rel=0.2)


def test_components_that_only_dilute_each_other_do_not_interact():
    def pairs(function):
        found = Effects(probe_of(MIXTURE, function, mixtures()), np.random.default_rng(0)).interactions()
        return [{factor.component for factor in each.factors} for each in found]

    assert pairs(lambda rows: rows[:, :4] @ BLENDING) == []
    assert pairs(lambda rows: rows[:, :4] @ BLENDING + rows[:, 1] * rows[:, 3] / 100)[0] == {"Na", "Mn"}


def test_a_components_effect_is_against_the_same_mixture_without_it():
    tried = np.array([[20, 80, 0, 0, 0.5], [40, 60, 0, 0, 0.5], [0, 100, 0, 0, 0.5], [0, 0, 0, 100, 0.5]])
    effects = Effects(probe_of(MIXTURE, lambda rows: rows[:, :4] @ BLENDING, tried), np.random.default_rng(0))
    found = {each.factor.component: (each.tried, each.effect) for each in effects.components()}
    assert found == {"Li": (2, pytest.approx(3)), "Na": (3, pytest.approx(-7)), "K": (0, None), "Mn": (1, None)}


def test_choices_that_were_each_tried_once_are_shown_from_the_lowest_to_the_highest():
    names = [f"m{number}" for number in range(200)]
    tried = np.arange(200.0)[:, None]
    probe = probe_of(f'parameters.m = {{type = "category", values = {names}}}', lambda rows: rows[:, 0], tried)
    (found,) = Effects(probe, np.random.default_rng(0)).dependence()
    assert len(found.levels) == 10 and found.means[0] > 190 and found.means[-1] < 10
