import shutil
import sqlite3
from contextlib import ExitStack, closing

import pandas as pd
import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlmodel import SQLModel

from loopdesign import Campaign, InputError, StoreError
from loopdesign.domain.records import Kind
from loopdesign.store.database import migrations
from loopdesign.store.home import Home
from loopdesign.store.record import Record
from loopdesign.store.schema import REVISION
from tests.loop.kit import append, spec, store_bytes, stored
from tests.processes import PATIENCE_SECONDS, forked, warm_processes
from tests.store.kit import contents

RUNS = pd.DataFrame({"loading": [1, 2], "ligand": "dppf", "y": [5.0, 6.0]})


@pytest.fixture
def campaign(start):
    campaign = start(spec())
    campaign.tell(RUNS)
    return campaign


@pytest.fixture
def either(backend, campaign):
    """The campaign, once in SQLite and once in PostgreSQL."""
    return campaign


def execute(folder, statement):
    with closing(sqlite3.connect(folder / "campaign.db")) as connection, connection:
        return connection.execute(statement).fetchall()


def change(campaign, *statements):
    with stored(campaign).database.transaction(write=True) as connection:
        for statement in statements:
            connection.exec_driver_sql(statement)


def test_the_migrations_build_the_models_schema(either, backend):
    assert ScriptDirectory.from_config(migrations()).get_heads() == [REVISION]
    with stored(either).database.transaction(write=False) as connection:
        assert connection.dialect.name == backend
        assert compare_metadata(MigrationContext.configure(connection), SQLModel.metadata) == []
        asked, durable = ("PRAGMA synchronous", 2) if backend == "sqlite" else ("SHOW synchronous_commit", "on")
        assert connection.exec_driver_sql(asked).scalar() == durable


def test_the_words_that_stores_hold_are_still_known():
    released = (
        "intent receipt measured actual note carried conflict failed equipment cancelled "
        "corrected retracted restored reclassified held approved rejected added unsent withdrawn lost claimed"
    )
    assert (REVISION, {kind.value for kind in Kind}) == ("0001", set(released.split()))


def test_no_table_can_be_changed_or_emptied(either):
    either.propose(1)
    for name, table in SQLModel.metadata.tables.items():
        column = table.columns.keys()[-1]
        for statement in (f"DELETE FROM {name}", f"UPDATE {name} SET {column} = {column}"):
            with pytest.raises(StoreError, match="append-only"):
                change(either, statement)


@pytest.mark.parametrize(
    "statement",
    [
        "UPDATE alembic_version SET version_num = '0999'",
        "INSERT INTO fact (entry, experiment, kind, data) SELECT entry, id, 'blessed', '{}' FROM experiment",
    ],
)
def test_a_newer_store_is_refused_untouched(backend, campaign, statement):
    database = stored(campaign).database
    change(campaign, statement)
    append(campaign, "a_future_key = 1" if "0999" in statement else "# an edit")
    before, rows = {path: path.read_bytes() for path in campaign.folder.rglob("*")}, contents(database)
    for attempt in (Campaign.open, Campaign.start):
        with pytest.raises(InputError, match="newer release"):
            attempt(campaign.folder)
    assert {path: path.read_bytes() for path in campaign.folder.rglob("*")} == before
    assert contents(database) == rows


def test_an_open_campaign_does_not_write_to_a_store_that_a_newer_release_migrated(either):
    change(either, "UPDATE alembic_version SET version_num = '0999'")
    with pytest.raises(StoreError, match="revision 0999"):
        either.tell(RUNS.assign(y=7))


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
def test_a_failed_start_leaves_no_store(backend, folder, more):
    path = folder(spec(more), {"bad.csv": "loading,ligand,y\n1,dppf,high\n"})
    with pytest.raises(InputError):
        Campaign.start(path)
    assert sorted(each.name for each in path.iterdir()) == ["bad.csv", "campaign.toml"]
    assert backend == "sqlite" or Home(path, spec()).server().revision() is None


def test_a_write_that_fails_halfway_leaves_nothing(backend, campaign):
    record = stored(campaign)
    if backend == "sqlite":
        change(campaign, "CREATE TRIGGER full BEFORE INSERT ON fact BEGIN SELECT RAISE(ABORT, 'disk is full'); END")
    else:
        fail = "CREATE FUNCTION fail() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RAISE 'disk is full'; END $$"
        change(campaign, fail, "CREATE TRIGGER disk BEFORE INSERT ON fact EXECUTE FUNCTION fail()")
    with pytest.raises(StoreError, match=r"disk is full\. The last change was not recorded"):
        campaign.tell(RUNS.assign(y=7))
    assert stored(campaign).experiments == record.experiments
    assert len(campaign.export()) == 2


def test_the_record_can_be_read_as_it_stood(backend, campaign):
    then = stored(campaign)
    campaign.correct(then.experiments[0].id, {"y": 50}, reason="slip")
    past = Record(then.database, until=then.last_entry)
    past.refresh()
    assert past.experiments == then.experiments != stored(campaign).experiments


def _start_and_ingest(folder, me, together):
    together.wait(PATIENCE_SECONDS)
    campaign = Campaign.start(folder)
    for n in range(15):
        for y in (n, 100 * me + n):
            campaign.tell(pd.DataFrame({"loading": [1], "ligand": "dppf", "y": [y]}))


def test_processes_that_start_and_ingest_at_once_lose_and_double_nothing(backend, folder):
    path = folder(spec('[[history]]\nfile = "old.csv"'), {"old.csv": "loading,ligand,y\n2,PPh3,-1\n"})
    together = warm_processes().Barrier(3)
    with ExitStack() as stack:
        writers = [stack.enter_context(forked(_start_and_ingest, path, me, together)) for me in (1, 2, 3)]
        for writer in writers:
            writer.join(PATIENCE_SECONDS)
        assert [writer.exitcode for writer in writers] == [0, 0, 0]
    campaign = Campaign.open(path)
    assert sorted(campaign.export()["y"]) == [-1, *(100 * me + n for me in range(4) for n in range(15))]
    assert campaign.status()["spec_version"] == 1


def test_text_that_is_not_utf8_is_refused_in_words(campaign):
    id, before = campaign.export()["id"][0], store_bytes(campaign)
    with pytest.raises(InputError, match="not UTF-8"):
        campaign.retract(id, reason="caf\udce9")
    assert store_bytes(campaign) == before
