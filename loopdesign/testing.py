"""The tests that every lab has to pass. It needs pytest; docs/plugins.md shows how to use it."""

import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pytest

from loopdesign.api import Campaign
from loopdesign.domain.errors import InputError, LabError
from loopdesign.domain.records import Kind, Status
from loopdesign.domain.spec_file import parse_spec, read_spec_text, validate
from loopdesign.lab import Handover, Presence, Receipt
from loopdesign.lab.registry import lab_class
from loopdesign.loop.checking import check_lab
from loopdesign.loop.dispatch import Dispatcher
from loopdesign.loop.proposing import propose
from loopdesign.loop.review import approve
from loopdesign.loop.workspace import Workspace

_ANSWERED = {Status.DONE, Status.FAILED}


@dataclass
class Bench:
    """A campaign folder that has not been started, whose lab is up.

    `runs` gives the ids that the robot really ran, once per run, from its own log. `work` is called while the
    tests wait, to do what people would. They wait for `patience` seconds at most.
    """

    folder: Path
    runs: Callable[[], Sequence[str]] | None = None
    work: Callable[[], None] | None = None
    patience: float = 120


class _Trial:
    """One batch. Each connection has a new lab object, as it would after a crash."""

    def __init__(self, bench: Bench) -> None:
        self.bench, workspace = bench, Workspace(bench.folder, create=True)
        with workspace.planning():
            self.ids = [e.id for e in propose(workspace, workspace.lab().slots, for_caller=False).experiments]
        if workspace.spec.lab.review:
            approve(workspace, self.ids)

    @contextmanager
    def _connected(self, replaced: Mapping[str, Callable[..., Any]]) -> Iterator[tuple[Workspace, Dispatcher]]:
        """A replaced method gets the real one as its first argument."""
        workspace = Workspace(self.bench.folder, create=False)
        for name, method in replaced.items():
            real = getattr(workspace.lab(), name)
            setattr(workspace.lab(), name, lambda *given, method=method, real=real: method(real, *given))
        with workspace.planning(), closing(Dispatcher(workspace)) as dispatcher:
            dispatcher.connect()
            dispatcher.settle_doubts()
            dispatcher.hand_over()
            yield workspace, dispatcher

    def send(self, **replaced: Callable[..., Any]) -> None:
        with self._connected(replaced):
            pass

    def finish(self, allowed: set[Status], **replaced: Callable[..., Any]) -> None:
        deadline = time.monotonic() + self.bench.patience
        with self._connected(replaced) as (workspace, dispatcher):
            while True:
                if self.bench.work:
                    self.bench.work()
                dispatcher.collect()
                workspace.record.refresh()
                found = {workspace.record.by_id[id].status(workspace.spec.results) for id in self.ids}
                if found <= allowed:
                    break
                assert time.monotonic() < deadline, f"Some are still {', '.join(found - allowed)}"
                time.sleep(0.05)
        twice = [id for id, count in Counter(self.runs()).items() if count > 1]
        assert not twice, f"The robot ran {twice} more than once"
        assert not Campaign.open(self.bench.folder).status()["conflicts"], "It gave two different results for one id"

    def runs(self) -> Sequence[str]:
        return self.bench.runs() if self.bench.runs else ()


def _cut(*_: object) -> Any:
    raise LabError("cut off")


class LabContract:
    """Subclass it as `TestSomething`, with a fixture `bench` that gives a Bench."""

    def test_it_refuses_an_option_that_it_does_not_know(self, bench: Bench) -> None:
        settings = parse_spec(read_spec_text(bench.folder)).lab
        options = lab_class(settings.plugin).Options
        with pytest.raises(InputError, match="no_such_option"):
            validate(options, {**(settings.model_extra or {}), "no_such_option": 1}, under="lab")
        hidden = options.model_fields.keys() & type(settings).model_fields.keys()
        assert not hidden, f"The runner takes {hidden}, so the lab would never see it"

    def test_each_experiment_runs_once_and_only_when_it_is_submitted(self, bench: Bench) -> None:
        check_lab(bench.folder)
        trial = _Trial(bench)
        assert not trial.runs()
        trial.finish(_ANSWERED)
        assert not bench.runs or sorted(trial.runs()) == sorted(trial.ids)

    def test_it_does_not_claim_what_never_reached_it(self, bench: Bench) -> None:
        trial = _Trial(bench)
        with pytest.raises(LabError, match="cut off"):
            trial.send(submit=_cut)

        def look_up(real: Callable[[Handover], Any], handover: Handover) -> Any:
            answer = real(handover)
            if answer not in (Presence.ABSENT, Presence.UNKNOWN):
                pytest.fail("It found what was never sent")
            return answer

        trial.finish({*_ANSWERED, Status.IN_DOUBT}, look_up=look_up)

    def test_a_lost_receipt_does_not_make_it_run_twice(self, bench: Bench) -> None:
        trial = _Trial(bench)
        with pytest.raises(LabError, match="cut off"):
            trial.send(submit=lambda real, handover: _cut(real(handover)))
        trial.finish({*_ANSWERED, Status.IN_DOUBT})

    def test_if_it_says_that_resending_is_safe_it_is(self, bench: Bench) -> None:
        def submit(real: Callable[[Handover], Receipt], handover: Handover) -> Receipt:
            if safe:
                real(handover)
            return real(handover)

        trial, safe = _Trial(bench), Workspace(bench.folder, create=False).lab().resend_is_safe
        trial.finish(_ANSWERED, submit=submit)

    def test_a_result_is_kept_until_it_is_acknowledged(self, bench: Bench) -> None:
        trial = _Trial(bench)
        seen: list[object] = []

        def collect(real: Callable[..., Any], awaited: Any) -> Any:
            """The first delivery is read, and never committed."""
            for delivery in real(awaited):
                if not seen:
                    seen.append(delivery)
                    _cut()
                yield delivery

        try:
            trial.finish(_ANSWERED, collect=collect)
        except LabError:
            assert seen
            trial.finish(_ANSWERED)

    def test_what_it_says_it_cancelled_does_not_run(self, bench: Bench) -> None:
        trial = _Trial(bench)
        trial.send()
        campaign, last = Campaign.open(bench.folder), trial.ids[-1]
        if campaign.export()["status"].iloc[-1] == Status.PENDING:
            campaign.cancel(last, reason="to test the lab")
        trial.finish({*_ANSWERED, Status.CANCELLED})
        stopped = Kind.UNSENT in campaign.history(last)["what"].tolist()
        assert not (stopped and last in trial.runs()), f"It said that it had stopped {last}, but the robot ran it"
