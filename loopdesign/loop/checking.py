"""Trying a campaign's lab without starting an experiment or a store."""

from contextlib import closing
from pathlib import Path

from loopdesign.domain.errors import counted
from loopdesign.domain.spec_file import parse_spec, read_spec_text
from loopdesign.lab.base import Setting
from loopdesign.lab.line import Line
from loopdesign.lab.registry import open_lab
from loopdesign.loop.locks import Locks
from loopdesign.store.home import Home


def check_lab(folder: Path) -> str:
    """What was found, in words. A lab that cannot be reached raises LabError."""
    spec = parse_spec(text := read_spec_text(folder))
    lab, locks = open_lab(Setting(folder.resolve(), spec)), Locks(Home(folder, text).database())
    if locks.has_runner():
        return f"The {spec.lab.plugin} lab was not tried, because `loopdesign run` is connected to it."
    with locks.planning(), closing(Line(lab)) as line:
        line.call(lab.connect)
    holds = counted(lab.slots, "experiment")
    resent = "sent again" if lab.resend_is_safe else "sent again only if the lab says that it never arrived"
    return f"The {spec.lab.plugin} lab is ready for {holds} at a time. A hand-over that is cut off is {resent}."
