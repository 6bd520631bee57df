"""What all requests share: the campaign, and the step that runs in the background."""

import logging
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import lru_cache
from operator import methodcaller
from typing import Annotated, Any

from fastapi import Depends, Request

from loopdesign.api import Campaign
from loopdesign.domain.errors import LoopdesignError
from loopdesign.server.worker import Worker

log = logging.getLogger(__name__)


class Service:
    """Reports have a worker of their own, so that no hand-over waits for one. `problems` are the last step's."""

    def __init__(self, campaign: Campaign) -> None:
        self.folder = campaign.folder
        self.planner, self._reporter = Worker(self.folder), Worker(self.folder)
        self._reports = ThreadPoolExecutor(1)
        self.stepping = False
        self.problems: list[str] = []
        self.report_facts = lru_cache(4)(self._report_facts)
        self._campaign, self._lock = campaign, threading.RLock()
        self._wanted = False
        self._stepped_at: dict[str, Any] | None = None

    def close(self) -> None:
        self._reports.shutdown(wait=False, cancel_futures=True)
        self.planner.close()
        self._reporter.close()

    @contextmanager
    def campaign(self, who: str = "") -> Iterator[Campaign]:
        """For calls that need no model. Requests take turns, since a Campaign is for one thread."""
        with self._lock, Campaign.signed(who):
            yield self._campaign

    def _report_facts(self, batch: int) -> dict[str, Any]:
        facts: dict[str, Any] = self._reporter.call(methodcaller("page_facts", batch))
        return facts

    def step(self) -> None:
        """Start a step. If one is running, another follows it, since it may have missed the latest change."""
        with self._lock:
            self._wanted = True
            if not self.stepping:
                self.stepping = True
                threading.Thread(target=self._keep_stepping, daemon=True).start()

    def step_if_changed(self) -> None:
        """For robots that poll: while the campaign stands as it did, another step would do nothing."""
        with self.campaign() as campaign:
            status = campaign.status()
            del status["next"]
            if status != self._stepped_at:
                self._stepped_at = status
                self.step()

    def _keep_stepping(self) -> None:
        while True:
            with self._lock:
                self.stepping, self._wanted = self._wanted, False
                if not self.stepping:
                    return
            try:
                turn = self.planner.call(methodcaller("step", report=False))
                self.problems = [problem for intake in turn.intakes for problem in intake.problems]
                if turn.batch or turn.ended:
                    self._reports.submit(self._write_report, turn.batch)
            except Exception as error:
                self.problems, self._stepped_at = [f"The step failed. {_told(error)}"], None
            for problem in self.problems:
                log.warning("%s", problem)

    def _write_report(self, batch: int | None) -> None:
        try:
            self._reporter.call(methodcaller("report", batch))
        except Exception as error:
            log.warning("A report was not written; `loopdesign report` writes it. %s", _told(error))


def _told(error: Exception) -> str:
    return str(error) if isinstance(error, LoopdesignError | OSError) else f"{type(error).__name__}: {error}"


def _service(request: Request) -> Service:
    service: Service = request.app.state.service
    return service


Served = Annotated[Service, Depends(_service)]
