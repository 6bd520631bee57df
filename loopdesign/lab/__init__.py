"""All that a lab plugin may import. docs/plugins.md shows how to write one."""

from loopdesign.domain.errors import InputError, LabError
from loopdesign.domain.parameters import Composition
from loopdesign.domain.parameters import Section as LabOptions
from loopdesign.domain.spec import TableFile
from loopdesign.domain.structures import atoms_of
from loopdesign.lab.answers import FinishedTable
from loopdesign.lab.base import CannotMake, Delivery, Handover, Job, Lab, NotSent, Presence, Receipt, Result, Setting
from loopdesign.tables.writer import write_table, write_whole

__all__ = [
    "CannotMake",
    "Composition",
    "Delivery",
    "FinishedTable",
    "Handover",
    "InputError",
    "Job",
    "Lab",
    "LabError",
    "LabOptions",
    "NotSent",
    "Presence",
    "Receipt",
    "Result",
    "Setting",
    "TableFile",
    "atoms_of",
    "write_table",
    "write_whole",
]
