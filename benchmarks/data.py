"""Where the public data are."""

import os
import sys
from pathlib import Path


def public(relative: str) -> Path:
    """The file with this path, or with its name, under the folder in LOOPDESIGN_DATA."""
    folder = os.environ.get("LOOPDESIGN_DATA")
    if not folder or not (copies := sorted(Path(folder).rglob(relative))):
        sys.exit(f"{relative} was not found. Set LOOPDESIGN_DATA to a folder that holds it.")
    return copies[0]
