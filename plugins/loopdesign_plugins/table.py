"""A lab that answers from a finished table, to try a spec on data that already exist."""

from typing import Literal

from pydantic import Field, PositiveInt

from loopdesign.lab import (
    FinishedTable,
    Handover,
    InputError,
    Lab,
    LabOptions,
    Receipt,
    Result,
    Setting,
    TableFile,
)


class TableOptions(LabOptions):
    file: str | None = None
    sheet: str | None = None
    skip_rows: list[PositiveInt] = Field(default_factory=list)
    encoding: str | None = None
    decimal: Literal[".", ","] | None = None


class TableLab(Lab[TableOptions]):
    Options = TableOptions
    simulation = "Results are looked up in a finished table."
    resend_is_safe = True

    def __init__(self, setting: Setting, options: TableOptions) -> None:
        super().__init__(setting, options)
        source = TableFile(**options.model_dump()) if options.file else setting.spec.candidates
        if source is None:
            raise InputError("campaign.toml, lab.file: missing. Name the table of results, or add [candidates].")
        self.table = FinishedTable(setting, source)

    def submit(self, handover: Handover) -> Receipt:
        results: list[Result] = []
        for job in handover.jobs:
            absent = {"id": job.id, "status": "failed", "notes": f"{self.table.name} has no result for it"}
            results += self.table.results(job) or [absent]
        return Receipt(self.table.name, results)
