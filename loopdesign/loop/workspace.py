"""A campaign's folder: its spec and record, kept in step with the files that the user edits."""

import logging
from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from loopdesign.domain import cluster
from loopdesign.domain.errors import InputError
from loopdesign.domain.records import Experiment, Values
from loopdesign.domain.space import Space, Vocabulary, vocabulary
from loopdesign.domain.spec import Spec, TableFile
from loopdesign.domain.spec_file import CACHE, parse_spec, read_spec_text
from loopdesign.lab.base import Lab, Setting
from loopdesign.lab.registry import open_lab
from loopdesign.loop.breaches import warn_of_breaches
from loopdesign.loop.candidates import Candidates
from loopdesign.loop.edits import check_edit, check_names, store_version
from loopdesign.loop.history import HistoryFiles, Unread
from loopdesign.loop.holding import hold_unsent
from loopdesign.loop.locks import Locks
from loopdesign.loop.weighing import Weigher
from loopdesign.planning.ax_limits import check_planner
from loopdesign.planning.offer import Offer
from loopdesign.store.home import Home
from loopdesign.store.record import Record
from loopdesign.tables.descriptors import read_descriptors
from loopdesign.tables.reader import Table, TableLike, open_table
from loopdesign.tables.structures import Shelf

if TYPE_CHECKING:
    from loopdesign.planning.planner import Planner

log = logging.getLogger(__name__)


def _recipes(experiments: Iterable[Experiment]) -> list[Values]:
    return [values for experiment in experiments for values in (experiment.planned, experiment.actual) if values]


class Workspace:
    def __init__(self, folder: Path, create: bool, proposed_only: bool = False) -> None:
        self.folder = folder.resolve()
        # The last planner, by the entry that its batch would be. Its models serve the report.
        self.planners: dict[int, Planner] = {}
        text = read_spec_text(folder)
        self._home = Home(self.folder, text)
        if not self._home.started and not create:
            raise InputError(f"{folder} has not been started. Run `loopdesign start {folder}`.")
        # An existing store speaks first: one from a newer release explains why its spec has unknown keys.
        database = self._home.open(create) if self._home.started else None
        self._load_spec(text)
        unread = None
        if database is None:
            # All that can be refused is read before there is a store to leave behind.
            self._check_spec([])
            check_names(self.spec, {})
            unread = self._history.unread({})
        self.record = Record(database or self._home.open(create), proposed_only=proposed_only)
        self.locks = Locks(self.record.database)
        self.sync(unread)

    def _load_spec(self, text: str) -> None:
        self.spec = parse_spec(text)
        self._text = text
        self._history = HistoryFiles(self.spec, self.shelf, self._travelling)
        self._candidates: Candidates | None = None
        self._offer: Offer | None = None
        self._lab: Lab[Any] | None = None

    def sync(self, unread: list[Unread] | None = None) -> None:
        """Catch up with other processes, store an edited spec as a new version, and take in new history."""
        self.record.refresh()
        if (text := read_spec_text(self.folder)) != self._text:
            self._load_spec(text)
            unread = None
        edited = self.record.spec_texts[-1:] != [text]
        if edited:
            self.record.read_all()
            check_edit(self.spec, self.record)
            self._check_spec(experiment.values for experiment in self.record.experiments)
        # Read before anything is stored, so that an edit with a faulty history file is refused whole.
        unread = self._history.unread(self.record.marks) if unread is None else unread
        if edited:
            store_version(self.spec, text, self.record, self._home)
        self._home.link(self.record.database, text)
        for each in unread:
            self._history.take_in(self.record, each)
        hold_unsent(self.spec, self.record)
        if edited:
            warn_of_breaches(self.spec, self.record, self.space)

    def spec_is_stale(self) -> bool:
        return read_spec_text(self.folder) != self._text

    def _check_spec(self, recipes: Iterable[Values]) -> None:
        from loopdesign.planning.gate import limit_counter  # It brings SciPy, which `status` cannot wait for.

        space = (offer := self._offer_for(recipes)).space
        if self.spec.model.planner == "ax":
            check_planner(space, offer.candidate_rows)
        for limit in self.spec.diversity.limits:
            limit_counter(space, limit)
        self.lab()
        self.weigher()

    def on_cluster(self) -> AbstractContextManager[None]:
        """Heavy work goes to the campaign's scheduler meanwhile, if it has one."""
        return cluster.using(self.spec.cluster.scheduler)

    def candidates(self) -> Candidates | None:
        if self.spec.candidates and not (self._candidates and self._candidates.is_current()):
            log.info("Reading %s", self.spec.candidates.file)
            with self.on_cluster():
                self._candidates, self._offer = Candidates(self.spec, self.shelf, self.spec.candidates), None
        return self._candidates

    @property
    def shelf(self) -> Shelf:
        """Where to find the structures that a table names."""
        return Shelf(self.folder, self._recorded)

    def _recorded(self) -> list[Experiment]:
        if not hasattr(self, "record"):
            return []  # The first tables are read before there is one.
        self.record.read_all()
        return self.record.experiments

    def _travelling(self, heading: str) -> bool:
        return bool((candidates := self.candidates()) and candidates.carries(heading))

    def open_table(
        self, source: TableLike, options: TableFile | None = None, renames: Mapping[str, str] | None = None
    ) -> Table:
        table = open_table(self.spec, source, options, self.shelf, renames)
        table.travelling = self._travelling
        return table

    def offer(self, also: Iterable[Values] = ()) -> Offer:
        """What may be proposed, in a space that can hold every recorded experiment and those in `also`."""
        return self._offer_for([*_recipes(self.record.experiments), *also])

    def space(self) -> Space:
        return self.offer().space

    def offer_under(self, spec: Spec, experiments: Iterable[Experiment]) -> Offer:
        """What was on offer under a spec of any time, when there were just these experiments."""
        if spec == self.spec:
            return self._offer_for(_recipes(experiments))
        candidates = Candidates(spec, self.shelf, spec.candidates) if spec.candidates else None
        return self._new_offer(spec, candidates, vocabulary(spec, _recipes(experiments)))

    def _offer_for(self, recipes: Iterable[Values]) -> Offer:
        candidates, seen = self.candidates(), vocabulary(self.spec, recipes)
        if self._offer is None or not self._offer.space.holds_just(seen):
            with self.on_cluster():
                self._offer = self._new_offer(self.spec, candidates, seen)
        return self._offer

    def _new_offer(self, spec: Spec, candidates: Candidates | None, seen: Vocabulary) -> Offer:
        space = Space(spec, candidates.columns if candidates else None, seen)
        table = space.pack_columns(candidates.columns) if candidates else None
        costs, descriptors = candidates.costs if candidates else None, read_descriptors(space, self.folder)
        return Offer(space, table, costs, descriptors, self.folder / CACHE)

    def lab(self) -> Lab[Any]:
        self._lab = self._lab or open_lab(Setting(self.folder, self.spec))
        return self._lab

    def weigher(self) -> Weigher | None:
        return Weigher(self.spec, self.folder, self.spec.weighing) if self.spec.weighing else None

    @contextmanager
    def planning(self) -> Iterator[None]:
        """Hold the planning lock, with the record up to date."""
        with self.locks.planning():
            self.sync()
            yield
