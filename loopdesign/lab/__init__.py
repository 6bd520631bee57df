"""All that a lab plugin may import. docs/plugins.md shows how to write one."""

from loopdesign.domain.cluster import connect as connect_to_scheduler
from loopdesign.domain.errors import InputError, LabError, counted, suggestion
from loopdesign.domain.parameters import Category, Composition, Molecule, Number
from loopdesign.domain.parameters import Section as LabOptions
from loopdesign.domain.spec import Spec, TableFile
from loopdesign.domain.structures import atoms_of
from loopdesign.lab.answers import FinishedTable
from loopdesign.lab.base import CannotMake, Delivery, Handover, Job, Lab, NotSent, Presence, Receipt, Result, Setting
from loopdesign.tables.writer import write_table, write_whole

__all__ = [
    "CannotMake",
    "Category",
    "Composition",
    "Delivery",
    "FinishedTable",
    "Handover",
    "InputError",
    "Job",
    "Lab",
    "LabError",
    "LabOptions",
    "Molecule",
    "NotSent",
    "Number",
    "Presence",
    "Receipt",
    "Result",
    "Setting",
    "Spec",
    "TableFile",
    "atoms_of",
    "connect_to_scheduler",
    "counted",
    "suggestion",
    "write_table",
    "write_whole",
]
