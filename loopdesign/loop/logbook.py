"""The campaign's log file, and the note that says why the loop paused."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager
from logging.handlers import RotatingFileHandler
from pathlib import Path

from loopdesign.domain.errors import LabError
from loopdesign.store.record import Record

LOG_FILE = "loopdesign.log"
_PAUSED = "the loop paused"


class Paused(LabError):
    """Trying again will not help until a person has looked at the lab."""


@contextmanager
def logging_to_file(folder: Path) -> Iterator[None]:
    handler = RotatingFileHandler(folder / LOG_FILE, maxBytes=5_000_000, backupCount=3, encoding="utf-8", delay=True)
    handler.formatter = logging.Formatter("%(asctime)s %(levelname)s %(message)s", "%Y-%m-%dT%H:%M:%SZ")
    handler.formatter.converter = time.gmtime
    log = logging.getLogger("loopdesign")
    level = log.level
    log.setLevel(min(log.getEffectiveLevel(), logging.INFO))
    log.addHandler(handler)
    try:
        yield
    except GeneratorExit:
        raise
    except BaseException as error:
        # Whoever catches it tells the user. The traceback is for the file alone.
        trace = (type(error), error, error.__traceback__) if isinstance(error, Exception) else None
        why = (str(error) or type(error).__name__,)
        handler.handle(log.makeRecord(log.name, logging.ERROR, "", 0, "Stopped: %s", why, trace))
        raise
    finally:
        log.removeHandler(handler)
        log.setLevel(level)
        handler.close()


def pause_reason(record: Record) -> str | None:
    return record.marks.get(_PAUSED) or None


def note_pause(record: Record, why: str | None) -> None:
    """None says that the loop has gone on."""
    if why != pause_reason(record):
        with record.writing("pause" if why else "resume", marks={_PAUSED: why or ""}):
            pass
