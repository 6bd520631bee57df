"""Experiment ids such as E0012-KFXB."""

import hashlib
import itertools
import operator
import re
from collections.abc import Sequence
from difflib import get_close_matches

# No vowels, so that no id spells a word or a month. The count is a prime, as the check needs.
_LETTERS = "BCDFGHJKLMNPRSTVWXZ"


def make_id(number: int, salt: str) -> str:
    """The number, three letters that depend on the campaign and the recipe, and a check letter."""
    digest = hashlib.sha256(f"{number} {salt}".encode()).digest()
    digits, letters = f"{number:04d}", [byte % len(_LETTERS) for byte in digest[:3]]
    # Distinct weights modulo a prime expose any one wrong character and any two swapped ones.
    check = sum(map(operator.mul, itertools.count(2), [*map(int, digits), *letters]))
    return f"E{digits}-" + "".join([_LETTERS[index] for index in [*letters, check % len(_LETTERS)]])


def guess_id(id: str, known: Sequence[str]) -> str | None:
    """Only one slip away, or without its letters: another campaign's id has the same number, and means another."""
    near = [each for each in known if each.startswith(f"{id}-")] or get_close_matches(id, known, 1, 0.85)
    return f'Did you mean "{near[0]}"?' if near else None


def tidy_id(text: str) -> str:
    """An id as stored, from one as typed."""
    return re.sub("[‐‑‒–—−]", "-", text.strip().upper())
