"""What the labs that exchange files share."""

import itertools
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

WHY = ".why.txt"


def state(path: Path) -> tuple[int, int] | None:
    """When it last changed, and its size."""
    try:
        stat = path.stat()
    except FileNotFoundError:
        return None
    return stat.st_mtime_ns, stat.st_size


def unused(path: Path) -> Path:
    numbered = (path.with_stem(f"{path.stem} ({number})") for number in itertools.count(2))
    return next(option for option in itertools.chain([path], numbered) if not option.exists())


def put_away(path: Path, problems: Sequence[str]) -> None:
    """Move the file to taken/ beside it, or to set-aside/ with a note that says why."""
    target = unused(path.parent / ("set-aside" if problems else "taken") / path.name)
    target.parent.mkdir(exist_ok=True)
    # Windows will not move a file that Excel has open. Reading it again later changes nothing.
    with suppress(PermissionError):
        path.rename(target)
        if problems:
            target.with_name(target.name + WHY).write_text("\n".join(problems) + "\n", encoding="utf-8")
