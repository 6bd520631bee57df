"""The errors that reach users as one message, and helpers for wording them."""

from collections.abc import Iterable, Sequence
from difflib import get_close_matches

from loopdesign.domain.structures import structure_label

_MOST_PROBLEMS_SHOWN = 20


class LoopdesignError(Exception):
    """A failure whose message says all that the user needs."""


class InputError(LoopdesignError, ValueError):
    """A fault in the spec, a table or an argument."""


class LabError(LoopdesignError):
    """The lab plugin failed."""


class ClusterError(LoopdesignError):
    """The Dask scheduler or its workers failed."""


class StoreError(LoopdesignError):
    """The database could not be read or written."""


def refusal(problems: Sequence[str], ending: str = "") -> InputError:
    """Join all the problems found in one input into one error."""
    lines = list(problems[:_MOST_PROBLEMS_SHOWN])
    if len(problems) > len(lines):
        lines.append(f"... and {len(problems) - len(lines)} more.")
    return InputError((" " if len(lines) == 1 else "\n").join([*lines, ending]).strip())


def sentence(text: str) -> str:
    return text if text.endswith((".", "?")) else f"{text}."


def quoted(names: Iterable[object], most: int = 12) -> str:
    """List names for a message, cut short if there are many."""
    shown = [f'"{name}"' for name in names]
    return ", ".join(shown[:most]) + (f" and {len(shown) - most} more" if len(shown) > most else "")


def suggestion(found: str, known: Iterable[str]) -> str:
    """A sentence that offers the closest known name, or else lists them."""
    names = list(map(structure_label, known))
    by_folded = {name.casefold(): name for name in names}
    if close := get_close_matches(found.casefold(), by_folded):
        # Two swapped letters are the likeliest slip, and difflib does not see them as one.
        best = next((name for name in close if sorted(name) == sorted(found.casefold())), close[0])
        return f'Did you mean "{by_folded[best]}"?'
    return f"Choose from {quoted(names, most=20)}." if names else "There are none to choose from."


def counted(count: int, noun: str, plural: str = "") -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"
