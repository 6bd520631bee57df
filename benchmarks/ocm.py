"""Errors in C2 yield on the OCM literature: on shuffled rows, on unseen papers and on unseen elements."""

import argparse
from typing import Any

import numpy as np
import pandas as pd
from sklearn.model_selection import KFold

from benchmarks.campaigns import Spec, started
from benchmarks.data import public
from benchmarks.tables import print_table, verdict

FOLDS, ELEMENTS_WITHHELD = 10, 20
YIELD, PAPER, FOLD = "Y(C2), %", "Nr of publication", "fold"
# Each column's scale. The other numbers in the table are outcomes.
CONDITIONS = {"Temperature, K": "linear", "p(CH4)/p(O2)": "log", "p total, bar": "log", "Contact time, s": "log"}
PUBLISHED = {("fractions",): 3.64, ("fractions", "swed-3"): 3.52}
TARGETS = {FOLD: 3.40, PAPER: 5.35}
FOLDINGS = {FOLD: "shuffled rows", PAPER: "by paper"}


def literature(seed: int) -> pd.DataFrame:
    """The authors' rows, with their one-hot columns as two categories and each row's shuffled fold."""
    table = pd.read_csv(public("catalysts/ocm_literature_filtered.csv"), index_col=0).reset_index(drop=True)
    one_hot = {
        "promoter": table.loc[:, "Promotor_Cl":"Promotor_F"],
        "preparation": table.loc[:, "Impregnation":"Pechini method"],
    }
    labels = {name: part.idxmax(axis=1).where(part.any(axis=1), "none") for name, part in one_hot.items()}
    # Random folds in `validate` keep replicates together. The authors' did not, so theirs go in as a column.
    folds = np.empty(len(table), int)
    for number, (_, test) in enumerate(KFold(FOLDS, shuffle=True, random_state=seed).split(table)):
        folds[test] = number
    amounts = table.loc[:, "Li":"Bi"]
    columns = [amounts.loc[:, amounts.any()].round(4), table[[*CONDITIONS, YIELD, PAPER]]]
    return pd.concat([*columns, pd.DataFrame(labels | {FOLD: folds})], axis=1)


def spec_of(table: pd.DataFrame, features: tuple[str, ...] = ()) -> Spec:
    catalyst = {"type": "composition", "components": list(table.loc[:, "Li":"Bi"]), "total": 100, "unit": "mol%"}
    numbers = {
        f"condition_{place}": {
            "type": "number",
            "range": [table[column].min(), table[column].max()],
            "scale": scale,
            "column": column,
        }
        for place, (column, scale) in enumerate(CONDITIONS.items())
    }
    categories = {
        name: {"type": "category", "values": sorted(set(table[name]))} for name in ("promoter", "preparation")
    }
    return {
        "parameters": {"catalyst": catalyst | ({"features": features} if features else {}), **categories, **numbers},
        "objectives": {"c2_yield": {"goal": "max", "column": YIELD}},
    }


def scores(table: pd.DataFrame, features: tuple[str, ...], models: list[str], **folding: Any) -> dict[str, Any]:
    with started(spec_of(table, features)) as campaign:
        campaign.tell(table)
        return campaign.validate(models=models, **folding)["c2_yield"]


def _rmse(found: dict[str, Any]) -> str:
    return f"{found['rmse']:.3f} ± {found['rmse_sd'] / found['folds'] ** 0.5:.3f}"


def published(table: pd.DataFrame) -> None:
    rows = []
    for features, theirs in PUBLISHED.items():
        ours = scores(table, features, ["forest"], folds=FOLDS, group=FOLD)["forest"]
        rows.append([", ".join(features), theirs, _rmse(ours), verdict(abs(ours["rmse"] - theirs) <= 0.1)])
    print_table(["features", "published RMSE", "forest", "within 0.1"], rows)


def default(table: pd.DataFrame) -> None:
    rows = []
    for group, target in TARGETS.items():
        found = scores(table, (), ["mean", "gp", "forest", "auto"], folds=FOLDS, group=group)
        auto = found["auto"]
        figures = [*map(_rmse, found.values()), f"{auto['coverage_90']:.1%}"]
        rows.append([FOLDINGS[group], *figures, f"{target:.2f}", verdict(auto["rmse"] <= target)])
    print_table(["folds", "mean", "gp", "forest", "auto", "in auto's 90% interval", "target", "outcome"], rows)


def elements(table: pd.DataFrame) -> None:
    alone, described = (
        scores(table, features, ["forest"], folds=ELEMENTS_WITHHELD, by="element")["forest"]
        for features in (("fractions",), ())
    )
    row = [_rmse(alone), _rmse(described), verdict(described["rmse"] < alone["rmse"])]
    print_table(["fractions alone", "with element properties", "properties do better"], [row])


PARTS = {"published": published, "default": default, "elements": elements}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--seed", type=int, default=0, help="of the shuffled folds")
    arguments = parser.parse_args()
    table = literature(arguments.seed)
    for name in arguments.parts:
        PARTS[name](table)


if __name__ == "__main__":
    main()
