"""What JSON lets a robot say, and neither a table nor the store can hold."""

import math
import sys
from collections.abc import Mapping
from typing import Any

_DEEPEST = 20


def storable(said: Any, depth: int = 0) -> Any:
    """With half of a character, as a note that was cut short has, spelt out, and a whole number too large as inf."""
    if depth > _DEEPEST:
        return "..."
    if isinstance(said, Mapping):
        return {storable(key): storable(value, depth + 1) for key, value in said.items()}
    if isinstance(said, list | tuple):
        return [storable(each, depth + 1) for each in said]
    if isinstance(said, str):
        return said.encode(errors="backslashreplace").decode()
    return math.inf if isinstance(said, int) and abs(said) > sys.float_info.max else said
