"""One batch, from the record: choose the judge, settle what is owed, select, and account for it."""

import logging
import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import torch

from loopdesign.domain import standing
from loopdesign.domain.axes import Array
from loopdesign.domain.errors import counted
from loopdesign.domain.quiet import quiet
from loopdesign.domain.records import AWAITED, Batch, Experiment, Role, Status
from loopdesign.planning import forecasts
from loopdesign.planning.acquisition import Acquisition
from loopdesign.planning.aim import Aim
from loopdesign.planning.arrangement import Proposal, arrange
from loopdesign.planning.designs import Spread, Targets, first_design, untried_factorial
from loopdesign.planning.first_trial import FirstTrial
from loopdesign.planning.gate import COST, REPEATS, Gate
from loopdesign.planning.models import Models
from loopdesign.planning.offer import Offer
from loopdesign.planning.search import Judge
from loopdesign.planning.selection import Pick, Selection

log = logging.getLogger(__name__)
_FEWEST_RESULTS_TO_GIVE_UP = 10


@dataclass
class Plan:
    """`ended` says why there is nothing more to search for; `blocked` what leaves nothing for now."""

    proposals: list[Proposal] = field(default_factory=list)
    account: dict[str, Any] = field(default_factory=dict)
    ended: str | None = None
    blocked: str | None = None


class Planner:
    def __init__(
        self, offer: Offer, experiments: Sequence[Experiment], batch_number: int, batches: Sequence[Batch] = ()
    ) -> None:
        self._batches = batches
        self.offer, self.space, self.spec, self.experiments = offer, offer.space, offer.spec, experiments
        self.rows = self.space.pack([experiment.values for experiment in experiments])
        self.rng = np.random.default_rng([self.spec.seed, batch_number])
        self._statuses = [experiment.status(self.spec.results) for experiment in experiments]

    @cached_property
    def models(self) -> Models:
        return Models(self.offer, self.experiments, self.rows, batches=self._batches)

    @cached_property
    def aim(self) -> Aim | None:
        for fitted in (self.models.own, self.models.priors):
            if any(name in fitted for name in self.spec.objectives):
                return Aim(self.models, fitted)
        return None

    @property
    def _own_aim(self) -> Aim | None:
        """The aim, unless it rests on prior data alone."""
        return self.aim if self.aim and self.aim.fitted is self.models.own else None

    def _empty_handed(self, aim: Aim) -> Acquisition:
        """A judge that ignores pending experiments, failed ones and cost."""
        return Acquisition(aim, self.rows[:0], self.rows[:0], 0.0, self.rng)

    def search(self, samples: int) -> Plan:
        """A batch of new recipes, with any that are owed again and the control."""
        notes: list[str] = []
        if self._asks_ax():
            return self._by_ax(samples)
        if not self._in_factorial():
            try:
                if self.aim:
                    return self._by_model(self.aim, samples)
                notes.append(self._why_no_model())
            except (torch.linalg.LinAlgError, ArithmeticError) as error:
                notes.append(f"The model failed ({error}), so this batch fills the space instead.")
        recipes = math.ceil(samples / self.spec.design.replicates)
        judge = first_design(self.offer, self._tried, recipes, self.rng)
        return self._select(judge, samples, self._retries(), self.spec.design.first, notes)

    def finish(self, samples: int, ended: str) -> Plan:
        """Only what is owed once the search has ended: confirmations of the winner."""
        winner = self._winner()
        if winner is None or samples < 1:
            return Plan(ended=ended)
        sample = self.space.samples(self.space.pack([winner.planned]))[0]
        owed = [Pick(sample, Role.CONFIRMATION, repeats=[winner.id]) for _ in range(samples)]
        judge: Judge = first_design(self.offer, self._tried, 1, self.rng)
        if aim := self._own_aim:
            judge = self._empty_handed(aim)
        notes = [f"The search has ended: {ended}. This batch confirms {winner.id}."]
        plan = self._select(judge, samples, owed, "confirmation", notes, search=False)
        return plan if plan.proposals else Plan(ended=ended)

    def forecast(self, tests: Array) -> tuple[list[dict[str, Any]], dict[str, Any]] | None:
        """What the campaign's own models, if any, expect of experiments that a person chose, and how good they are."""
        if not (aim := self._own_aim):
            return None
        return forecasts.forecasts(self._empty_handed(aim), tests)[0], self._appraisal(aim)

    def _appraisal(self, aim: Aim) -> dict[str, Any]:
        return {"models": forecasts.model_checks(self.models), "best_predicted": forecasts.best_predicted(aim)}

    def _rows_with(self, *statuses: Status) -> Array:
        return self.rows[[status in statuses for status in self._statuses]]

    @cached_property
    def _tried(self) -> Array:
        """As planned and as made. Another lab's experiments, and those that never ran, may be proposed."""
        void = (Status.CANCELLED, Status.RETRACTED, Status.EQUIPMENT)
        tried = [i for i, e in enumerate(self.experiments) if e.origin != "prior" and self._statuses[i] not in void]
        changed = [self.experiments[i].planned for i in tried if self.experiments[i].actual]
        return np.vstack([self.rows[tried], self.space.pack(changed)])

    def _in_factorial(self) -> bool:
        return self.spec.design.first == "factorial" and len(untried_factorial(self.offer, self._tried)) > 0

    def _why_no_model(self) -> str:
        count = sum(any(n in e.readings for n in self.spec.objectives) for e in standing.own_results(self.experiments))
        why = {0: "There are no results yet", 1: "There is only one result"}.get(
            count, "Every result so far is the same"
        )
        return f"{why}, so this batch fills the space."

    def _asks_ax(self) -> bool:
        """A first design that the spec names comes before Ax's own."""
        named = "first" in self.spec.design.model_fields_set and not standing.own_results(self.experiments)
        return self.spec.model.planner == "ax" and not named and not self._in_factorial()

    def _by_ax(self, samples: int) -> Plan:
        log.info("Asking Ax")
        owed, design = self._retries(), self.spec.design
        recipes = math.ceil((samples - len(owed) - bool(design.reference and samples > 1)) / design.replicates)
        seed = int(self.rng.integers(1 << 31))
        with quiet():
            from loopdesign.planning.ax_planner import ax_suggestions

            points, notes = ax_suggestions(self.offer, self.experiments, self.rows, max(recipes, 1), seed)
        return self._select(Targets(self.offer, self._tried, self.rng, points), samples, owed, "ax", notes)

    def _by_model(self, aim: Aim, samples: int) -> Plan:
        cost, thrift = self.spec.cost, 0.0
        if cost and cost.aware:
            # Thrift fades as the money runs out, so that the end goes to the best and not the cheapest.
            thrift = 1 - standing.spent_cost(self.experiments) / cost.budget if cost.budget else 1.0
        log.info("Choosing %s", counted(samples, "sample"))
        in_hand, failed = self._rows_with(*AWAITED), self._rows_with(Status.FAILED)
        judge = Acquisition(aim, in_hand, failed, max(thrift, 0.0), self.rng)
        notes = list(self.models.notes)
        if aim.fitted is not self.models.own:
            notes.append("There are too few results of this campaign's own, so this batch follows the prior data.")
            trial = FirstTrial(judge, Spread(self.offer, self._tried, self.rng), samples)
            return self._select(trial, samples, self._retries(), "prior", notes)
        if waiting := [name for name in self.spec.results if name not in aim.fitted]:
            notes.append(f"Too few differing results to model {', '.join(waiting)}, so it had no say in this batch.")
        plan = self._select(judge, samples, self._retries(), "expected improvement", notes)
        least = self.spec.stop.min_expected_gain
        gains = [p.forecast["expected_improvement"] for p in plan.proposals if p.forecast and not p.repeats]
        enough = min(len(model.rows) for model in aim.fitted.values()) >= _FEWEST_RESULTS_TO_GIVE_UP
        if least and enough and gains and max(gains) < least:
            return Plan(ended=f"the best expected gain is {max(gains):.3g}, below {least:g}")
        return plan

    def _retries(self) -> list[Pick]:
        """Tests that the equipment spoilt and that nothing has repeated yet, if the spec still allows them."""
        repeated = {experiment.repeats for experiment in self.experiments if experiment.role == Role.RETRY}
        spoilt: dict[str, list[Experiment]] = defaultdict(list)
        for experiment, status in zip(self.experiments, self._statuses, strict=True):
            if (
                status == Status.EQUIPMENT
                and experiment.id not in repeated
                and experiment.role not in (None, Role.CONTROL)
            ):
                spoilt[experiment.sample or experiment.id].append(experiment)
        picks, latest = [], max((e.batch or 0 for e in self.experiments), default=0) if spoilt else 0
        for experiments in spoilt.values():
            tests = self.space.pack([experiment.planned for experiment in experiments])
            if self._offered(tests).all():
                picks.append(
                    Pick(
                        self.space.samples(tests)[0],
                        Role.RETRY,
                        None,
                        [e.id for e in experiments],
                        None,
                        tests,
                    )
                )
            elif max(e.batch or 0 for e in experiments) == latest:
                ids = ", ".join(e.id for e in experiments)
                log.warning("%s: not queued again, because the spec no longer offers this recipe.", ids)
        return picks

    def _offered(self, tests: Array) -> Array:
        allowed = self.space.allows(tests) & self.space.feasible(self.space.samples(tests))
        return np.asarray(allowed & (self.offer.table_rows(tests) >= 0) if self.spec.candidates else allowed)

    def _winner(self) -> Experiment | None:
        """The best experiment, by the model if there is one, that the spec still allows to be made."""
        ranked = standing.best_observed(self.spec, self.experiments)
        if aim := self._own_aim:
            ranked = [self.experiments[row] for row in aim.contenders[aim.leaders]]
        offered = self._offered(self.space.pack([experiment.planned for experiment in ranked]))
        return ranked[int(offered.argmax())] if offered.any() else None

    def _money(self, reserve: bool) -> float:
        if not self.spec.cost or not self.spec.cost.budget:
            return math.inf
        money = self.spec.cost.budget - standing.spent_cost(self.experiments)
        if reserve and self.spec.stop.confirm:
            # The winner is not known yet, so keep enough to confirm a dear one.
            money -= self.spec.stop.confirm * float(np.quantile(self.offer.sample_costs(self.offer.typical), 0.9))
        return money

    def _select(
        self, judge: Judge, samples: int, owed: list[Pick], method: str, notes: list[str], search: bool = True
    ) -> Plan:
        owed_tests = [pick.tests for pick in owed if pick.tests is not None]
        tried = self.space.keys(np.vstack([self._tried, *owed_tests]))
        gate = Gate(self.offer, tried, self._rows_with(*AWAITED), self._money(reserve=search))
        gate.shun(self._rows_with(Status.REJECTED))
        selection = Selection(self.offer, judge, gate, self.rng, samples)
        with torch.inference_mode():
            picks = selection.fill(owed, search)
        why = {REPEATS: "every allowed experiment has been tried", COST: "the cost budget is used"}
        reason = why.get(selection.binding or "", f"{selection.binding} leaves no other experiment")
        if all(pick.role == Role.CONTROL for pick in picks):
            return Plan(ended=reason) if selection.binding in why else Plan(blocked=reason)
        if selection.binding:
            notes.append(f"Only {len(picks)} of {samples} could be proposed: {reason}.")
        if search and samples > 1 and self.spec.design.reference and all(p.role != Role.CONTROL for p in picks):
            notes.append("The reference was left out: the rules or the cost budget did not allow it in this batch.")
        account: dict[str, Any] = {"method": method, "notes": notes, "binding": selection.binding}
        proposals = arrange(self.offer, picks, samples, self.rng)
        if isinstance(judge, Acquisition) and judge.aim.fitted is self.models.own:
            account |= self._explain(judge, proposals, picks, selection)
        return Plan(proposals, account)

    def _explain(
        self, judge: Acquisition, proposals: list[Proposal], picks: list[Pick], selection: Selection
    ) -> dict[str, Any]:
        tests = np.array([proposal.row for proposal in proposals])
        found = zip(proposals, *forecasts.forecasts(judge, tests), strict=True)
        for proposal, forecast, exploits in found:
            proposal.forecast = forecast | {"rank": proposal.rank}
            if proposal.role == Role.DESIGN:
                proposal.role = Role.EXPLOIT if exploits else Role.EXPLORE
        searched = [pick for pick in picks if pick.score is not None]
        scores = np.array([pick.score for pick in searched])
        gain = float(judge.gains(np.array([pick.sample for pick in searched]), scores).sum()) if searched else 0.0
        per_score = gain / (float(np.exp(scores).sum()) or 1.0)
        return {
            **self._appraisal(judge.aim),
            "expected_gain": gain,
            "given_up": {rule: lost * per_score for rule, lost in selection.given_up.items()},
            **({"weights": self.models.weights} if self.models.weights else {}),
        }
