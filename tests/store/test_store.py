import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing

import pandas as pd
import pytest
from alembic.autogenerate import compare_metadata
from alembic.config import Config
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlmodel import SQLModel

from loopdesign import Campaign, InputError, StoreError
from loopdesign.domain.records import Kind
from loopdesign.store.database import Database
from loopdesign.store.record import Record
from loopdesign.store.schema import REVISION
from tests.loop.kit import append, spec, store_bytes, stored

RUNS = pd.DataFrame({"loading": [1, 2], "ligand": "dppf", "y": [5.0, 6.0]})


@pytest.fixture
def campaign(start):
    campaign = start(spec())
    campaign.tell(RUNS)
    return campaign


def execute(folder, statement):
    with closing(sqlite3.connect(folder / "campaign.db")) as connection, connection:
        return connection.execute(statement).fetchall()


def test_the_migrations_build_the_models_schema(tmp_path):
    config = Config()
    config.set_main_option("script_location", "loopdesign.store:migrations")
    assert ScriptDirectory.from_config(config).get_heads() == [REVISION]
    with Database(tmp_path / "campaign.db", create=True).transaction(write=False) as connection:
        assert compare_metadata(MigrationContext.configure(connection), SQLModel.metadata) == []
        assert connection.exec_driver_sql("PRAGMA synchronous").scalar() == 2


def test_the_words_that_stores_hold_are_still_known():
    released = (
        "intent receipt measured actual note carried conflict failed equipment cancelled "
        "corrected retracted restored reclassified"
    )
    assert (REVISION, {kind.value for kind in Kind}) == ("0001", set(released.split()))


def test_no_table_can_be_changed_or_emptied(campaign):
    campaign.propose(1)
    for name, table in SQLModel.metadata.tables.items():
        column = table.columns.keys()[-1]
        for statement in (f"DELETE FROM {name}", f"UPDATE {name} SET {column} = {column}"):
            with pytest.raises(sqlite3.IntegrityError, match="append-only"):
                execute(campaign.folder, statement)


@pytest.mark.parametrize(
    "change",
    [
        "UPDATE alembic_version SET version_num = '0999'",
        "INSERT INTO fact (entry, experiment, kind, data) SELECT entry, id, 'blessed', '{}' FROM experiment",
    ],
)
def test_a_newer_store_is_refused_untouched(campaign, change):
    execute(campaign.folder, change)
    append(campaign, "a_future_key = 1" if "0999" in change else "# an edit")
    before = {path: path.read_bytes() for path in campaign.folder.rglob("*")}
    for attempt in (Campaign.open, Campaign.start):
        with pytest.raises(InputError, match="newer release"):
            attempt(campaign.folder)
    assert {path: path.read_bytes() for path in campaign.folder.rglob("*")} == before


@pytest.mark.parametrize("damage", [lambda whole: b"id,y\n" * 500, lambda whole: whole[: len(whole) // 2]])
def test_a_damaged_file_is_refused_untouched(campaign, damage):
    damaged = damage(store_bytes(campaign))
    (campaign.folder / "campaign.db").write_bytes(damaged)
    with pytest.raises(InputError, match="damaged"):
        Campaign.start(campaign.folder)
    assert store_bytes(campaign) == damaged


@pytest.mark.parametrize("table", ["recipes", "alembic_version"])
def test_another_programs_database_is_refused_untouched(folder, table):
    path = folder(spec())
    execute(path, f"CREATE TABLE {table} AS SELECT '0001' AS version_num")
    before = (path / "campaign.db").read_bytes()
    with pytest.raises(InputError, match="not a loopdesign store"):
        Campaign.start(path)
    assert (path / "campaign.db").read_bytes() == before


def test_an_emptied_file_does_not_pass_for_a_campaign_without_results(campaign):
    (campaign.folder / "campaign.db").write_bytes(b"")
    with pytest.raises(InputError, match="is empty"):
        Campaign.open(campaign.folder)
    assert Campaign.start(campaign.folder).status()["experiments"] == 0


def test_a_deleted_store_is_not_made_anew_behind_the_users_back(campaign):
    (campaign.folder / "campaign.db").unlink()
    with pytest.raises(StoreError):
        campaign.tell(RUNS)
    assert not (campaign.folder / "campaign.db").exists()


@pytest.mark.parametrize("name", ["with space", "100%20 #1?mode=ro", "Übung 触媒"])
def test_a_copied_folder_goes_on_by_itself(campaign, tmp_path, name):
    assert sorted(path.name for path in campaign.folder.iterdir()) == ["campaign.db", "campaign.toml"]
    copy = Campaign.open(shutil.copytree(campaign.folder, tmp_path / name))
    assert copy.propose(2).equals(campaign.propose(2))
    copy.tell(RUNS.assign(y=7))
    assert (len(copy.export()), len(campaign.export())) == (6, 4)


def test_an_open_campaign_notices_that_a_backup_was_put_back(campaign):
    backup = store_bytes(campaign)
    campaign.tell(RUNS.assign(y=7))
    (campaign.folder / "campaign.db").write_bytes(backup)
    campaign.tell(RUNS.assign(y=8))
    assert campaign.export()["y"].tolist() == Campaign.open(campaign.folder).export()["y"].tolist() == [5, 6, 8, 8]


@pytest.mark.parametrize(
    "more", ["goal = 'most'", '[[history]]\nfile = "bad.csv"', '[lab]\nformat = "pdf"', '[[constraints]]\nrule = "x<1"']
)
def test_a_failed_start_leaves_no_store(folder, more):
    path = folder(spec(more), {"bad.csv": "loading,ligand,y\n1,dppf,high\n"})
    with pytest.raises(InputError):
        Campaign.start(path)
    assert not (path / "campaign.db").exists()


def test_a_write_that_fails_halfway_leaves_nothing(campaign):
    record = stored(campaign)
    execute(campaign.folder, "CREATE TRIGGER full BEFORE INSERT ON fact BEGIN SELECT RAISE(ABORT, 'disk is full'); END")
    with pytest.raises(StoreError, match=r"disk is full\. The last change was not recorded"):
        campaign.tell(RUNS.assign(y=7))
    assert stored(campaign).experiments == record.experiments
    assert len(campaign.export()) == 2


def test_the_record_can_be_read_as_it_stood(campaign):
    then = stored(campaign)
    campaign.correct(then.experiments[0].id, {"y": 50}, reason="slip")
    past = Record(then.database, until=then.last_entry)
    past.refresh()
    assert past.experiments == then.experiments != stored(campaign).experiments


WRITER = """
import sys, pandas as pd
from loopdesign import Campaign
folder, me = sys.argv[1], int(sys.argv[2])
print(flush=True), input()
campaign = Campaign.start(folder)
for n in range(15):
    for y in (n, 100 * me + n):
        campaign.tell(pd.DataFrame({"loading": [1], "ligand": "dppf", "y": [y]}))
"""


def test_processes_that_start_and_ingest_at_once_lose_and_double_nothing(folder):
    path = folder(spec('[[history]]\nfile = "old.csv"'), {"old.csv": "loading,ligand,y\n2,PPh3,-1\n"})
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    writers = [subprocess.Popen([sys.executable, "-c", WRITER, path, str(me)], **pipes) for me in (1, 2, 3)]
    for writer in writers:
        writer.stdout.readline()
    for writer in writers:
        print(file=writer.stdin, flush=True)
    for writer in writers:
        writer.communicate(timeout=120)
    assert [writer.returncode for writer in writers] == [0, 0, 0]
    campaign = Campaign.open(path)
    assert sorted(campaign.export()["y"]) == [-1, *(100 * me + n for me in range(4) for n in range(15))]
    assert campaign.status()["spec_version"] == 1
