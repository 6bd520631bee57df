"""Small campaigns, and the things that their users do."""

import os
import subprocess
import sys
import time

import pandas as pd

from loopdesign.domain.spec_file import read_spec_text
from loopdesign.loop.turns import take_turn
from loopdesign.loop.workspace import Workspace
from loopdesign.store.home import Home
from loopdesign.store.record import Record

PARAMETERS = """
[parameters.loading]
type = "number"
range = [0, 10]
step = 0.5

[parameters.ligand]
type = "category"
values = ["PPh3", "XPhos", "dppf"]
"""
STABILITY = "\n[objectives.stability]\n"
CATALYST = """
[parameters.catalyst]
type = "composition"
components = ["Li", "Mg", "Mn"]
total = 100
step = 5
"""


def spec(more="", top="", size=4, parameters=PARAMETERS):
    return f'name = "trial"\nbatch_size = {size}\n{top}\n{parameters}\n[objectives.y]\n{more}\n'


def edit(campaign, old, new, file="campaign.toml"):
    path = campaign.folder / file
    text = path.read_text(encoding="utf-8")
    assert old in text
    path.write_text(text.replace(old, new, 1), encoding="utf-8")


def append(campaign, text, file="campaign.toml"):
    with (campaign.folder / file).open("a", encoding="utf-8") as stream:
        stream.write(text)


def step(campaign):
    """As a new process would take it, and without the report."""
    return take_turn(Workspace(campaign.folder, create=False))


def tell(campaign, id, **columns):
    """A row for one experiment, or several where a column is a list."""
    count = max(len(cells) if isinstance(cells, list) else 1 for cells in columns.values())
    return campaign.tell(pd.DataFrame({"id": [id] * count, **columns}))


def row(campaign, id):
    return campaign.export().set_index("id").loc[id]


def statuses(campaign):
    return campaign.export()["status"].tolist()


def stored(campaign):
    """The record as another process would find it."""
    record = Record(Home(campaign.folder, read_spec_text(campaign.folder)).open(create=False))
    record.refresh()
    return record


def store_bytes(campaign):
    return (campaign.folder / "campaign.db").read_bytes()


def sheet(campaign, batch=1):
    return pd.read_csv(campaign.folder / "outbox" / f"batch-{batch:03d}.csv", dtype=object)


def drop(campaign, table, name="results.csv"):
    path = campaign.folder / "inbox" / name
    if isinstance(table, bytes):
        path.write_bytes(table)
    elif name.endswith(".xlsx"):
        table.to_excel(path, index=False)
    else:
        table.to_csv(path, index=False)
    # A file that has just changed is watched for a moment, which these tests need not wait for.
    earlier = path.stat().st_mtime - 5
    os.utime(path, (earlier, earlier))
    return path


def until(condition, seconds=600):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.02)
    return found


def launch(*arguments, **options):
    """The real command, in a process of its own."""
    command = [sys.executable, "-c", "from loopdesign.commands.app import main; main()", *map(str, arguments)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, **options)
