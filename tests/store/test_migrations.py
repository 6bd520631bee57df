import shutil
from importlib import resources
from pathlib import Path

import pandas as pd
import pytest
from alembic.config import Config
from alembic.script import ScriptDirectory

from loopdesign import Campaign, StoreError
from loopdesign.loop import backups
from loopdesign.store import database, home
from loopdesign.store.schema import REVISION
from loopdesign.store.sqlite import SqliteDatabase
from tests.loop.kit import spec, stored
from tests.store.kit import contents

REVISIONS = [each.revision for each in ScriptDirectory.from_config(database.migrations()).walk_revisions()]
NEXT = f"""
import sqlalchemy as sa
from alembic import op

revision, down_revision = "next", "{REVISION}"

def upgrade():
    op.add_column("entry", sa.Column("machine", sa.String, server_default="unknown"))
"""


@pytest.fixture
def campaign(backend, start):
    return start(spec('[[history]]\nfile = "old.csv"'), {"old.csv": "loading,ligand,y\n2,PPh3,1\n3,dppf,2\n"})


@pytest.fixture
def release(tmp_path, monkeypatch):
    """Turn this into a later release, which has one more migration."""

    def install(script):
        scripts = shutil.copytree(resources.files("loopdesign.store") / "migrations", tmp_path / "migrations")
        (scripts / "versions" / "next.py").write_text(script)
        config = Config()
        config.set_main_option("script_location", str(scripts))
        monkeypatch.setattr(database, "migrations", lambda: config)
        for module in (database, home):
            monkeypatch.setattr(module, "REVISION", "next")

    return install


def test_a_store_is_backed_up_before_it_is_migrated(campaign, release, tmp_path):
    before, export = contents(stored(campaign).database), campaign.export()
    release(NEXT)
    for _ in range(2):
        assert Campaign.open(campaign.folder).export().equals(export)
    after = contents(stored(campaign).database)
    assert after["alembic_version"] == [("next",)]
    assert after["entry"] == [(*row, "unknown") for row in before["entry"]]
    (backup,) = (campaign.folder / "backups").iterdir()
    assert Campaign.restore(tmp_path / "new", backup, to="sqlite").export().equals(export)
    assert contents(SqliteDatabase(backup)) == before


def test_a_migration_that_fails_halfway_changes_nothing(campaign, release):
    before = contents(store := stored(campaign).database)
    release(NEXT + '    op.execute("SELECT * FROM no_such_table")')
    with pytest.raises(StoreError, match="no_such_table"):
        Campaign.open(campaign.folder)
    assert contents(store) == before


def test_there_is_no_migration_without_its_backup(campaign, release):
    before = contents(store := stored(campaign).database)
    (campaign.folder / "backups").write_text("a file in the folder's way")
    release(NEXT)
    with pytest.raises(FileExistsError):
        Campaign.open(campaign.folder)
    assert contents(store) == before


@pytest.mark.parametrize("revision", REVISIONS)
def test_the_kept_store_of_every_revision_opens_whole_and_goes_on(backend, tmp_path, monkeypatch, revision):
    """Each was written by its own release, with the export that it gave. They are never made anew."""
    kept = Path(__file__).parent / "revisions" / revision
    monkeypatch.setattr(backups, "doubt_waiting", lambda *_: [])  # The export is of the store as it was written.
    campaign = Campaign.restore(tmp_path / "restored", kept.with_suffix(".db"))
    campaign.export(tmp_path / "export.csv")
    expected = pd.read_csv(kept.with_suffix(".csv"))
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "export.csv")[expected.columns], expected)
    campaign.tell(expected.loc[expected["status"] == "pending", ["id"]].assign(rate=1.0))
    assert "pending" in set(expected["status"]) - set(campaign.export()["status"])
