"""BayBE with its defaults, given a prior table through its task parameter."""

import pandas as pd
from baybe import Campaign
from baybe.parameters import CategoricalParameter, NumericalDiscreteParameter, TaskParameter
from baybe.searchspace import SearchSpace
from baybe.targets import NumericalTarget
from baybe.utils.random import set_random_seed

from benchmarks.finished import BATCH, EXPERIMENTS, Finished


def _completed(table: Finished, prior: pd.DataFrame) -> pd.DataFrame:
    """BayBE needs every column and no other, so amounts are put in the table's unit and what is missing is filled."""
    rows, kinds = table.rows, table.kinds
    amounts = prior.reindex(columns=kinds["elements"], fill_value=0.0)
    whole = prior.drop(columns=[table.target, *kinds["numeric"]], errors="ignore").sum(axis=1).max()
    columns = dict(amounts * rows[kinds["elements"]].sum(axis=1).max() / whole)
    columns |= {name: prior.get(name, rows[name].median()) for name in kinds["numeric"]}
    return pd.DataFrame(columns | dict.fromkeys(kinds["categorical"], "unknown") | {table.target: prior[table.target]})


def transfer_picks(table: Finished, prior: pd.DataFrame, seed: int) -> list[int]:
    set_random_seed(seed)
    rows, kinds = table.rows.assign(task="own"), table.kinds
    parameters = [
        *(NumericalDiscreteParameter(name, rows[name].unique()) for name in [*kinds["elements"], *kinds["numeric"]]),
        *(CategoricalParameter(name, [*rows[name].unique(), "unknown"]) for name in kinds["categorical"]),
        TaskParameter("task", ["own", "prior"], active_values=["own"]),
    ]
    space = SearchSpace.from_dataframe(rows.drop(columns=table.target), parameters)
    objective = NumericalTarget(table.target, minimize=kinds["goal"] == "min").to_objective()
    campaign = Campaign(space, objective, allow_recommending_already_measured=False)
    campaign.add_measurements(
        _completed(table, prior).assign(task="prior"), numerical_measurements_must_be_within_tolerance=False
    )
    picks: list[int] = []
    while len(picks) < EXPERIMENTS:
        chosen = campaign.recommend(BATCH).index.tolist()
        campaign.add_measurements(rows.loc[chosen])
        picks += chosen
    return picks
