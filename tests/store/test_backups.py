import os
import zipfile

import pandas as pd
import pytest
from typer.testing import CliRunner

from loopdesign import Campaign, InputError
from loopdesign.commands.app import app
from tests.loop.kit import CATALYST, PARAMETERS, edit, spec, stored, tell
from tests.store.kit import contents

OLD = 'loading,ligand,catalyst,y,remark\n1,dppf,"Li 20, Mn 80",1e-300,naïve 触媒 \\ \'\n2,PPh3,Mg 100,<0.1,\n'


@pytest.fixture
def campaign(start):
    more = '[[history]]\nfile = "old.csv"\n[cost]\nrule = "0.1 + loading / 3"  # per run\n'
    return start(spec(more, parameters=PARAMETERS + CATALYST), {"old.csv": OLD, ".env": "secret"})


@pytest.fixture
def backup(campaign, tmp_path):
    campaign.backup(tmp_path / "backup.zip")
    return tmp_path / "backup.zip"


def loopdesign(*arguments):
    run = CliRunner().invoke(app, list(map(str, arguments)))
    assert run.exit_code == 0, run.output


def test_to_postgresql_and_back_gives_the_same_rows_export_and_next_batch(campaign, url, tmp_path, monkeypatch):
    ids = campaign.propose(4)["id"]
    campaign.tell(pd.DataFrame({"id": ids[:3], "y": [1 / 3, "2 ± 0.1", 7]}))
    campaign.correct(ids[0], {"y": 0.1 + 0.2}, reason="slip")
    campaign.retract(ids[1], reason="leak")
    edit(campaign, "batch_size = 4", "batch_size = 3")
    loopdesign("backup", campaign.folder, tmp_path / "one.zip")
    monkeypatch.setenv("LOOPDESIGN_STORE_URL", url)
    loopdesign("restore", tmp_path / "shared", tmp_path / "one.zip")
    loopdesign("backup", tmp_path / "shared", tmp_path / "two.zip")
    loopdesign("restore", tmp_path / "back", tmp_path / "two.zip", "--to", "sqlite")
    three = [campaign, Campaign.open(tmp_path / "shared"), Campaign.open(tmp_path / "back")]
    assert [(each.folder / "campaign.db").exists() for each in three] == [True, False, True]
    rows = [contents(stored(each).database) for each in three]
    assert rows[0] == rows[1] == rows[2] and all(rows[0].values())
    for _ in range(2):
        exports = [tmp_path / f"{number}.csv" for number in range(3)]
        for each, file in zip(three, exports, strict=True):
            each.export(file)
        assert len({file.read_bytes() for file in exports}) == 1
        batches = [each.propose() for each in three]
        assert batches[0].equals(batches[1]) and batches[0].equals(batches[2])
        assert batches[0]["y_mean"].notna().sum() == 3


def test_a_folder_moves_in_place_and_keeps_its_comments(campaign, backup, url, tmp_path):
    before, text = campaign.export(), (campaign.folder / "campaign.toml").read_text()
    moved = Campaign.restore(campaign.folder, backup, to=url)
    assert moved.export().equals(before) and moved.spec.store.url == url
    assert len(list(campaign.folder.glob("backups/moved-*.db"))) == 1
    tell(moved, before["id"][0], notes="on the server")
    moved.backup(tmp_path / "later.zip")
    back = Campaign.restore(campaign.folder, tmp_path / "later.zip", to="sqlite")
    assert back.export()["notes"][0] == "on the server"
    assert (campaign.folder / "campaign.toml").read_text().strip() == text.strip()
    assert not (campaign.folder / "campaign.link").exists()


def test_a_linked_folder_is_restored_on_its_server_and_follows_a_move(server, url, start, tmp_path, monkeypatch):
    def with_variable(address, action, *arguments):
        with monkeypatch.context() as patch:
            patch.setenv("LOOPDESIGN_STORE_URL", address)
            return action(*arguments)

    campaign = with_variable(url, start, spec())
    campaign.backup(backup := tmp_path / "backup.zip")
    campaign.tell(pd.DataFrame({"loading": [1], "ligand": "dppf", "y": 5}))
    with pytest.raises(InputError, match="There is a campaign"):
        Campaign.restore(campaign.folder, backup)
    assert Campaign.status_of(campaign.folder)["results"] == 1
    server.execute(f"CREATE DATABASE {url.rpartition('/')[2]}_new")
    with_variable(f"{url}_new", Campaign.restore, campaign.folder, backup)
    assert Campaign.status_of(campaign.folder)["results"] == 0


def test_a_journal_that_an_earlier_store_left_is_not_played_into_the_restored_one(campaign, backup, tmp_path):
    (campaign.folder / "campaign.db").rename(tmp_path / "crashed.db")
    (campaign.folder / "campaign.db-journal").touch()
    with pytest.raises(InputError, match="db-journal belongs to an earlier"):
        Campaign.restore(campaign.folder, backup)
    assert not (campaign.folder / "campaign.db").exists()


def test_a_backup_has_the_folders_files_but_no_secrets_or_earlier_backups(campaign, tmp_path, caplog):
    (campaign.folder / "lab.sh").touch(0o755)
    (tmp_path / "elsewhere.csv").write_text(OLD)
    edit(campaign, "[cost]", '[[history]]\nfile = "../elsewhere.csv"\n[cost]')
    campaign.step()
    for name in ("first.zip", "second.zip"):
        campaign.backup(campaign.folder / name)
    assert 'not in the backup: "../elsewhere.csv"' in caplog.text
    new = Campaign.restore(tmp_path / "new", campaign.folder / "second.zip").folder
    files = {path.relative_to(new).as_posix() for path in new.rglob("*") if path.is_file()}
    assert {"campaign.db", "campaign.toml", "old.csv", "outbox/batch-001.csv", "reports/batch-001.html"} <= files
    assert not {".env", "first.zip"} & files and os.access(new / "lab.sh", os.X_OK)


def test_nothing_is_overwritten(campaign, backup, url, start, folder, tmp_path):
    with pytest.raises(InputError, match="exists already"):
        campaign.backup(backup)
    tell(campaign, campaign.export()["id"][0], notes="after the backup")
    before = contents(stored(campaign).database)
    for to, told in (("sqlite", "exists already"), (url, "differs from this backup")):
        with pytest.raises(InputError, match=told):
            Campaign.restore(campaign.folder, backup, to=to)
    assert contents(stored(campaign).database) == before
    with pytest.raises(InputError, match="another campaign"):
        Campaign.restore(folder(spec().replace("trial", "other")), backup)
    start(spec(f'[store]\nurl = "{url}"'))
    with pytest.raises(InputError, match="another --name"):
        Campaign.restore(tmp_path / "new", backup, to=url)
    with pytest.raises(InputError, match="must not hold a password"):
        Campaign.restore(tmp_path / "new", backup, to=url.replace("@", ":hunter2@"))
    assert not (tmp_path / "new").exists()
    assert len(Campaign.restore(tmp_path / "new", backup, to=url, name="trial 2").export()) == 2


@pytest.mark.parametrize(
    ("damage", "told"),
    [
        (lambda whole: whole[: len(whole) // 2], "damaged"),
        (lambda whole: whole[:-1500] + bytes(200) + whole[-1300:], "damaged"),
        (lambda whole: whole.replace(b"campaign.db", b"campaign.xx"), "not a loopdesign backup"),
        (lambda whole: b"", "holds no campaign"),
    ],
)
def test_a_damaged_backup_is_refused_by_its_name(backup, tmp_path, damage, told):
    backup.write_bytes(damage(backup.read_bytes()))
    with pytest.raises(InputError, match=f"backup.zip.*{told}"):
        Campaign.restore(tmp_path / "new", backup)
    assert not (tmp_path / "new").exists()


def test_an_unzipped_backup_is_a_campaign_folder(campaign, backup, tmp_path):
    with zipfile.ZipFile(backup) as archive:
        archive.extractall(tmp_path / "unzipped")
    assert Campaign.open(tmp_path / "unzipped").export().equals(campaign.export())
