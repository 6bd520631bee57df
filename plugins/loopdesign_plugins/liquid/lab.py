"""A liquid handler: an Opentrons protocol, a Tecan worklist or a transfer table beside each run sheet."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import ClassVar

import pandas as pd

from loopdesign.lab import CannotMake, Handover, InputError, NotSent, Receipt, Setting, write_table, write_whole
from loopdesign_plugins.liquid import opentrons, tecan
from loopdesign_plugins.liquid.options import LiquidOptions
from loopdesign_plugins.liquid.recipes import Mixer, Mixture
from loopdesign_plugins.liquid.transfers import Transfer, plan, shortages, stock_needed
from loopdesign_plugins.sheet import SheetLab

log = logging.getLogger("loopdesign.lab")


class LiquidLab(SheetLab):
    Options: ClassVar[type[LiquidOptions]] = LiquidOptions
    options: LiquidOptions

    def __init__(self, setting: Setting, options: LiquidOptions) -> None:
        super().__init__(setting, options)
        if options.robot == "tecan":
            tecan.check(options)
        elif options.robot != "table":
            opentrons.check(options)
        self._check_positions()
        self._mixer = Mixer(setting.spec, options)

    def _check_positions(self) -> None:
        plate, positions = self.options.plate, self.setting.spec.design.positions
        wells = len(plate.wells)
        if not (all(map(plate.number, positions)) if isinstance(positions, list) else positions == wells):
            raise InputError(
                f"campaign.toml, design.positions: the liquid lab needs a well of its {plate.rows} × {plate.columns} "
                f'plate for each sample. Write positions = {wells} for a standard plate, or list wells such as "B2".'
            )

    def submit(self, handover: Handover) -> Receipt:
        try:
            handover = self._with_wells(handover)
            mixtures, failures = self._mix(handover)
            jobs = [job for job in handover.jobs if job.id in mixtures]
            # The tests of a sweep share their sample's well, which is filled once.
            transfers = plan(self.options, {str(job.position): mixtures[job.id].portions for job in jobs})
            if short := shortages(self.options, transfers):
                raise InputError(f"it needs {'; '.join(short)}. Load more and say so in campaign.toml.")
            files = self._write(handover.key, transfers) if jobs else []
        except InputError as error:
            raise NotSent(str(error)) from error
        for id, why in failures.items():
            log.warning("%s is left out, and marked failed: %s.", id, why)
        failed = [{"id": id, "status": "failed", "notes": why} for id, why in failures.items()]
        if not jobs:
            return Receipt("nothing to pipette", failed)
        sheet = super().submit(replace(handover, jobs=jobs, sheet=handover.sheet[handover.sheet["id"].isin(mixtures)]))
        made = {id: mixture.made for id, mixture in mixtures.items()}
        return Receipt(sheet.reference, failed, made, files)

    def advice(self, awaited: Sequence[str]) -> str | None:
        advice = super().advice(awaited)
        return advice if self._drops() or not awaited else f"Run the robot's file in outbox/, once. {advice}"

    def _with_wells(self, handover: Handover) -> Handover:
        """Each sample has a well to itself. One that was added has no position, and one that was reinstated may
        have lost its own to another, so these get the first wells that are free."""
        spec, plate = self.setting.spec, self.options.plate
        samples = list(zip(handover.jobs, handover.sheet.get("sample", handover.sheet["id"]), strict=True))
        owners: dict[str | None, str] = {job.position: sample for job, sample in samples if job.position}
        usable = spec.design.positions if isinstance(spec.design.positions, list) else plate.wells
        free = (well for well in usable if well not in owners)
        wells: dict[str, str | None] = defaultdict(lambda: next(free, None))
        jobs = []
        for job, sample in samples:
            jobs.append(job if owners.get(job.position) == sample else replace(job, position=wells[sample]))
            if not plate.number(jobs[-1].position):
                raise InputError(f"the plate has no well for {job.id}. Cancel the experiments that do not fit on it.")
        told = {"plate well": [str(job.position) for job in jobs]} if wells else {}
        return replace(handover, jobs=jobs, sheet=handover.sheet.assign(**told))

    def _mix(self, handover: Handover) -> tuple[dict[str, Mixture], dict[str, str]]:
        """By id: the mixtures, and why the other recipes cannot be made."""
        mixtures, failures = {}, {}
        for job in handover.jobs:
            try:
                mixtures[job.id] = self._mixer.mix(job.parameters)
            except CannotMake as why:
                failures[job.id] = str(why)
        return mixtures, failures

    def _write(self, key: str, transfers: Sequence[Transfer]) -> list[str]:
        options, folder = self.options, self.setting.folder

        def of_stock(name: str) -> dict[str, str]:
            return {"stock": name, "rack": options.stocks[name].rack, "source": options.stocks[name].well}

        if options.robot == "table":
            rows = [
                of_stock(t.stock)
                | {"well": t.well, "volume (µL)": float(t.volume), "pipette": str(t.pipette), "new tip": t.new_tip}
                for t in transfers
            ]
            write_table(pd.DataFrame(rows), folder / (program := f"outbox/{key}-transfers.{options.format}"))
        elif options.robot == "tecan":
            write_whole(folder / (program := f"outbox/{key}.gwl"), tecan.write(options, transfers))
        else:
            protocol = opentrons.write(options, transfers, f"{self.setting.spec.name} {key}")
            write_whole(folder / (program := f"outbox/{key}.py"), protocol)
        loads = [of_stock(name) | {"needed (µL)": float(v)} for name, v in stock_needed(options, transfers).items()]
        write_table(pd.DataFrame(loads), folder / (loading := f"outbox/{key}-stocks.{options.format}"))
        return [program, loading]
