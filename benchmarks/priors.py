"""What a prior table gains, and what a wrong one costs, beside BayBE from a cold start and with a task parameter."""

import argparse

import numpy as np
import pandas as pd

from benchmarks.campaigns import answered
from benchmarks.finished import BATCH, EXPERIMENTS, Finished
from benchmarks.tables import estimate, print_table

SOURCES = {
    "oer_3496": "oer_3851",
    "oer_3851": "oer_3496",
    "ocm_ternary": "ocm_literature",
    "ocm_screen": "ocm_literature",
}
# BayBE fits one exact GP to the prior and the results together, for every batch.
_ROWS_FOR_BAYBE = 200


def prior_for(table: Finished) -> pd.DataFrame:
    """The source's elements and result, and its temperature where the table has one."""
    source = Finished(SOURCES[table.name])
    prior = source.rows[source.kinds["elements"]].assign(**{table.target: source.rows[source.target]})
    return prior.assign(Temp=source.rows["T_K"] - 273.15) if "Temp" in table.rows else prior


def our_regret(table: Finished, seed: int, prior: pd.DataFrame | None, first: list[int]) -> float:
    with table.campaign(seed, prior) as campaign:
        return table.regret(answered(campaign, table.rows, first, BATCH, EXPERIMENTS))


def with_our_priors(table: Finished, seed: int) -> dict[str, float]:
    """With a prior, loopdesign chooses its first batch too. Without one it starts from BayBE's."""
    prior, theirs = prior_for(table), table.baybe_picks(seed)
    results = prior[table.target].to_numpy()
    wrong = {"shuffled": np.random.default_rng(seed // 4).permutation(results), "reversed": -results}
    return {
        "BayBE, cold": table.regret(theirs),
        "cold": our_regret(table, seed, None, theirs[:BATCH]),
        "prior": our_regret(table, seed, prior, []),
        **{name: our_regret(table, seed, prior.assign(**{table.target: y}), []) for name, y in wrong.items()},
    }


def with_a_task_parameter(table: Finished, seed: int) -> dict[str, float]:
    from benchmarks.baybe_transfer import transfer_picks

    prior = prior_for(table).sample(_ROWS_FOR_BAYBE, random_state=seed)
    return {
        "BayBE, cold": table.regret(table.baybe_picks(seed)),
        "BayBE, task parameter": table.regret(transfer_picks(table, prior, seed)),
        "loopdesign": our_regret(table, seed, prior, []),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tables", nargs="+", choices=SOURCES, default=list(SOURCES))
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--baybe", action="store_true", help=f"give both {_ROWS_FOR_BAYBE} rows of the prior")
    args = parser.parse_args()
    run = with_a_task_parameter if args.baybe else with_our_priors
    found = {t.name: pd.DataFrame([run(t, seed) for seed in range(args.seeds)]) for t in map(Finished, args.tables)}
    means = pd.concat(found.values()).mean()
    rows = [[name, *(estimate(runs[column]) for column in runs)] for name, runs in found.items()]
    print_table(["table", *means.index], [*rows, ["mean", *(f"{mean:.3f}" for mean in means)]])


if __name__ == "__main__":
    main()
