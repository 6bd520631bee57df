"""Cross-validation of the surrogates, beside plain baselines from scikit-learn."""

import logging
import math
import warnings
from collections import defaultdict
from collections.abc import Sequence
from functools import cache, partial
from typing import Any

import numpy as np
import torch
from scipy.stats import spearmanr
from sklearn import metrics
from sklearn.dummy import DummyRegressor
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import LassoCV, LogisticRegression, RidgeCV
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from loopdesign.domain.axes import Array, Indices
from loopdesign.domain.cluster import spread
from loopdesign.domain.errors import InputError, suggestion
from loopdesign.planning.folds import Folding
from loopdesign.planning.models import Models, ResultModel, better_of
from loopdesign.planning.observations import Observations, of_failures
from loopdesign.surrogates.base import Data
from loopdesign.surrogates.choice import KINDS, Builder
from loopdesign.surrogates.intervals import Z90
from loopdesign.surrogates.threads import threads_for

log = logging.getLogger(__name__)
USUAL_MODELS = ("auto", *KINDS, "ridge", "lasso", "kernel-ridge", "mean")
MODELS = (*USUAL_MODELS, "gnn")
_MOST_FOR_KERNEL_RIDGE, _MOST_FOR_ITS_SEARCH = 5000, 1000


def validate(models: Models, folding: Folding, names: Sequence[str] | None) -> dict[str, dict[str, dict[str, Any]]]:
    """Scores by result and model. "auto" is what the spec's `[model]` gives. docs/validation.md lists the keys."""
    for name in names or ():
        if name not in MODELS:
            raise InputError(f'There is no model "{name}". {suggestion(name, MODELS)}')
        if name == "gnn" and not models.spec.has_graphs:
            raise InputError('The model "gnn" needs a molecule, structure or composition, and this campaign has none.')
    scores = {
        name: _validate_result(models, name, observed, folding, names or USUAL_MODELS)
        for name, observed in models.observations().items()
    }
    if (failures := of_failures(models.experiments)).differ:
        scores["status"] = _validate_failures(models, failures, folding)
    if not scores:
        raise InputError("There is nothing to validate yet: that takes several results that differ.")
    return scores


def _validate_result(
    models: Models, result: str, observed: Observations, folding: Folding, names: Sequence[str]
) -> dict[str, dict[str, Any]]:
    prior, error = models.priors.get(result), models.spec.results[result].error or 0.0
    data, folds = models.data(observed, prior), folding.split(models, observed.experiments)

    def score(fold: tuple[Indices, Indices]) -> dict[str, dict[str, float]]:
        (train, test), found = fold, {}
        with threads_for(len(models.experiments)):
            known, encoded = observed.rows(train), models.encode(models.rows[observed.experiments[test]])
            build = Builder(data.rows(torch.from_numpy(train)))
            network = cache(partial(models.network, result, known))
            for name in names:
                kind = models.choice(known)[0] if name == "auto" else name
                if kind in (*KINDS, "gnn"):
                    model = network() if kind == "gnn" else ResultModel(build(kind), known, data.plain, prior)
                    if name == "auto" and models.tries_networks(known):
                        model = better_of(model, network())
                    found[name] = _scores(observed.targets[test], *model.reading(encoded, error))
                elif kind != "kernel-ridge" or len(data) <= _MOST_FOR_KERNEL_RIDGE:
                    mean = _baseline(kind, _inputs(build.data), known.targets, _inputs(data)[test])
                    found[name] = _scores(observed.targets[test], mean, None)
        return found

    log.info("Validating %s", result)
    by_model: dict[str, list[dict[str, float]]] = defaultdict(list)
    for number, found in enumerate(spread(score, folds), start=1):
        log.info("Validating %s: %d of %d folds done", result, number, len(folds))
        for name, scores in found.items():
            by_model[name].append(scores)
    return {name: _summary(each) | {"rows": len(data), "folds": len(folds)} for name, each in by_model.items()}


def _inputs(data: Data) -> Array:
    # A library's folded fingerprints are among the plain columns.
    return data.features[:, data.raw if data.similarities else data.plain : data.plain + sum(data.radial)].numpy()


def _baseline(kind: str, x: Array, y: Array, unseen: Array) -> Array:
    inner = min(3, len(y))
    with warnings.catch_warnings(action="ignore"):
        if kind == "mean":
            model = DummyRegressor()
        elif kind == "ridge":
            model = make_pipeline(StandardScaler(), RidgeCV(np.logspace(-3, 4, 15)))
        elif kind == "lasso":
            model = make_pipeline(StandardScaler(), LassoCV(cv=inner))
        else:
            grid = {"alpha": [1e-3, 1e-2, 0.1, 1], "gamma": np.logspace(-1.5, 0.5, 5) / (x.var(0).sum() or 1)}
            few = np.random.default_rng(0).permutation(len(y))[:_MOST_FOR_ITS_SEARCH]
            search = GridSearchCV(KernelRidge(kernel="rbf"), grid, cv=inner, scoring="neg_mean_squared_error")
            model = search.fit(x[few], y[few] - y.mean()).best_estimator_
        return np.asarray(model.fit(x, y - y.mean()).predict(unseen) + y.mean())


def _scores(truth: Array, mean: Array, deviation: Array | None) -> dict[str, float]:
    varies = np.ptp(truth) > 0
    return {
        "rmse": metrics.root_mean_squared_error(truth, mean),
        "mae": metrics.mean_absolute_error(truth, mean),
        "r2": metrics.r2_score(truth, mean) if varies else math.nan,
        "spearman": spearmanr(truth, mean).statistic if varies and np.ptp(mean) > 0 else math.nan,
        "coverage_90": math.nan if deviation is None else float(np.mean(np.abs(truth - mean) <= Z90 * deviation)),
    }


def _summary(folds: list[dict[str, float]]) -> dict[str, Any]:
    """Each score's mean and standard deviation over the folds that have it."""
    summary: dict[str, Any] = {}
    for key in folds[0]:
        values = [fold[key] for fold in folds if not math.isnan(fold[key])]
        summary[key] = float(np.mean(values)) if values else None
        summary[f"{key}_sd"] = float(np.std(values, ddof=1)) if len(values) > 1 else None
    return summary


def _validate_failures(models: Models, observed: Observations, folding: Folding) -> dict[str, dict[str, Any]]:
    """Failing is the class to find."""
    data, failed = models.data(observed, None), observed.targets == 0

    def call(fold: tuple[Indices, Indices]) -> dict[str, list[bool]]:
        train, test = fold
        known, usual = data.rows(torch.from_numpy(train)), [bool(failed[train].mean() > 0.5)] * len(test)
        logistic = make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000))
        with threads_for(len(models.experiments)):
            by_gp = (Builder(known)("gp").means(data.features[test]) < 0.5).tolist()
            both = 0 < failed[train].mean() < 1
            linear = (
                logistic.fit(_inputs(known), failed[train]).predict(_inputs(data)[test]).tolist() if both else usual
            )
        return {"gp": by_gp, "logistic": linear, "majority": usual}

    folds = folding.split(models, observed.experiments)
    truth = [each for _, test in folds for each in failed[test].tolist()]
    calls: dict[str, list[bool]] = defaultdict(list)
    for in_fold in spread(call, folds):
        for name, called in in_fold.items():
            calls[name] += called
    cells = ("failed_as_failed", "failed_as_made", "made_as_failed", "made_as_made")
    found = {}
    for name, called in calls.items():
        counts = metrics.confusion_matrix(truth, called, labels=[True, False]).ravel().tolist()
        precision, recall, f1, _ = metrics.precision_recall_fscore_support(
            truth, called, average="binary", zero_division=0
        )
        shares = {"precision": precision, "recall": recall, "f1": f1, "accuracy": metrics.accuracy_score(truth, called)}
        found[name] = {"confusion": dict(zip(cells, counts, strict=True))} | {k: float(v) for k, v in shares.items()}
    return found
