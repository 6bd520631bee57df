import shutil
import time

import pandas as pd
import pytest
from typer.testing import CliRunner

from loopdesign import Campaign, InputError, StoreError
from loopdesign.commands.app import app
from loopdesign.domain.spec_file import parse_toml
from loopdesign.loop import proposing
from loopdesign.loop.replay_spec import ReplaySpec
from loopdesign.loop.workspace import Workspace
from tests.loop.kit import append, edit, spec, stored
from tests.processes import PATIENCE_SECONDS, forked, warm_processes
from tests.store.kit import PASSWORD

RUNS = pd.DataFrame({"loading": [1, 2], "ligand": "dppf", "y": [5.0, 6.0]})


def named(name, more=""):
    return spec(more).replace('"trial"', f"'''{name}'''")


def test_one_database_holds_many_campaigns_whatever_their_names(url, start):
    names = ["ocm", "OCM", "public", 'a"; DROP SCHEMA public; -- 100%s :x', "触媒 (2)"]
    campaigns = [start(named(name, f'[store]\nurl = "{url}"')) for name in names]
    for number, campaign in enumerate(campaigns):
        campaign.tell(RUNS.assign(y=number))
    for number, campaign in enumerate(campaigns):
        assert Campaign.open(campaign.folder).export()["y"].tolist() == [number, number]
        assert not (campaign.folder / "campaign.db").exists()
    with pytest.raises(InputError, match="too long"):
        start(named("é" * 27, f'[store]\nurl = "{url}"'))


def test_a_folder_keeps_its_record_without_the_variable_and_under_a_new_name(postgres, start, monkeypatch):
    campaign = start(spec())
    campaign.tell(RUNS)
    monkeypatch.delenv("LOOPDESIGN_STORE_URL")
    monkeypatch.setenv("PGPASSWORD", PASSWORD)
    edit(campaign, '"trial"', '"renamed"')
    status = Campaign.start(campaign.folder).status()
    assert (status["name"], status["results"], status["spec_version"]) == ("renamed", 2, 2)


def test_a_started_campaign_never_starts_over_elsewhere(server, url, start, monkeypatch):
    local, shared = start(spec()), start(spec(f'[store]\nurl = "{url}"'))
    local.tell(RUNS)
    monkeypatch.setenv("LOOPDESIGN_STORE_URL", url)
    assert Campaign.start(local.folder).status()["results"] == 2
    append(local, f'[store]\nurl = "{url}"')
    with pytest.raises(InputError, match="loopdesign backup"):
        Campaign.start(local.folder)
    edit(shared, url, server.url(password=None))
    with pytest.raises(InputError, match="There is no campaign"):
        Campaign.start(shared.folder)
    assert not server.execute("SELECT 1 FROM pg_namespace WHERE nspname LIKE 'loopdesign%'")


def test_a_colleague_joins_with_the_same_spec_and_a_stale_one_is_not_stored(postgres, start):
    mine, theirs = start(spec()), start(spec())
    mine.tell(RUNS)
    assert theirs.status()["results"] == 2
    with pytest.raises(InputError, match="give it another `name`"):
        start(spec(size=6))
    edit(mine, "batch_size = 4", "batch_size = 5")
    mine.status()
    with pytest.raises(InputError, match=r"campaign\.newest\.toml"):
        theirs.status()
    shutil.copy(theirs.folder / "campaign.newest.toml", theirs.folder / "campaign.toml")
    assert (theirs.status()["spec_version"], theirs.spec.batch_size) == (2, 5)
    edit(theirs, "batch_size = 5", "batch_size = 4")
    assert theirs.status()["spec_version"] == 3


def test_members_of_one_role_share_a_campaign_and_others_are_refused(server, database_name, start, monkeypatch):
    group = database_name
    server.execute(f"CREATE ROLE {group}; GRANT CREATE ON DATABASE {database_name} TO {group}")
    for user in ("a", "b", "c"):
        server.execute(f"CREATE USER {group}_{user} PASSWORD '{PASSWORD}'")
    for user in ("a", "b"):
        server.execute(f"GRANT {group} TO {group}_{user}; ALTER ROLE {group}_{user} SET role = {group}")

    def start_as(user):
        monkeypatch.setenv("LOOPDESIGN_STORE_URL", server.url(database_name, f"{group}_{user}"))
        return start(spec())

    start_as("a").tell(RUNS)
    second = start_as("b")
    second.tell(RUNS.assign(y=7))
    assert second.status()["results"] == 4
    with pytest.raises(StoreError, match="permission denied"):
        start_as("c")


def _hold_the_lock(folder, held):
    with Workspace(folder, create=False).planning():
        held.set()
        time.sleep(PATIENCE_SECONDS)


def test_the_lock_holds_between_folders_and_dies_with_its_process(postgres, start):
    mine, theirs, other = start(spec()), start(spec()), start(named("other"))
    workspace = Workspace(mine.folder, create=False)
    held = warm_processes().Event()
    with forked(_hold_the_lock, theirs.folder, held):
        assert held.wait(PATIENCE_SECONDS)
        assert workspace.locks.busy() and not Workspace(other.folder, create=False).locks.busy()
        mine.tell(RUNS)
    with workspace.planning():
        assert Workspace(theirs.folder, create=False).locks.busy()
    assert not workspace.locks.busy()


def test_a_batch_is_not_recorded_once_the_lock_was_lost(server, database_name, postgres, start, monkeypatch):
    campaign, plan = start(spec()), proposing._plan
    sessions = f"FROM pg_stat_activity WHERE datname = '{database_name}' AND application_name = 'loopdesign'"

    def cut_off(*arguments):
        server.execute(f"SELECT pg_terminate_backend(pid) {sessions}")
        while server.execute(f"SELECT 1 {sessions}"):
            time.sleep(0.01)
        return plan(*arguments)

    with monkeypatch.context() as patch, pytest.raises(StoreError, match="lock was lost"):
        patch.setattr(proposing, "_plan", cut_off)
        campaign.propose(2)
    assert campaign.propose(2)["batch"].tolist() == [1, 1]


def test_the_password_reaches_no_file_record_or_message(postgres, folder, tmp_path):
    path = folder(spec())
    runs = [CliRunner().invoke(app, [command, str(path)]) for command in ("start", "step", "status", "report")]
    assert [run.exit_code for run in runs] == [0] * 4
    Campaign.open(path).backup(tmp_path / "backup.zip")
    shutil.unpack_archive(tmp_path / "backup.zip", tmp_path / "unpacked")
    written = [file.read_bytes() for file in tmp_path.rglob("*") if file.is_file()]
    assert "127.0.0.1" in runs[0].output and len(written) > 8
    assert not any(PASSWORD.encode() in each for each in [*written, *(run.output.encode() for run in runs)])


@pytest.mark.parametrize(
    ("address", "status", "told"),
    [
        ("postgresql://admin:hunter2@127.0.0.1:{port}/postgres", 1, "password authentication failed"),
        ("postgresql://admin@127.0.0.1:{port}/postgres?password=hunter2", 1, "password authentication failed"),
        ("postgresql://admin:a@hunter2@127.0.0.1:{port}/postgres", 2, "%40"),
        ("postgresql://admin:hunter2/a@127.0.0.1:{port}/postgres", 2, "%2F"),
        ("postgresql://admin:hunter2", 2, "expected an address"),
        ("mysql://admin:hunter2@127.0.0.1:{port}/postgres", 2, "expected an address"),
    ],
)
def test_a_wrong_address_is_one_message_without_its_password(server, folder, monkeypatch, address, status, told):
    monkeypatch.setenv("LOOPDESIGN_STORE_URL", address.format(port=server.port))
    run = CliRunner().invoke(app, ["start", str(path := folder(spec()))])
    assert (run.exit_code, told in run.output, "hunter2" in run.output) == (status, True, False)
    assert [each.name for each in path.iterdir()] == ["campaign.toml"]


@pytest.mark.parametrize("line", ['url = "{}"', "url = {}", '# url = "{}"', 'address = ["{}"]'])
@pytest.mark.parametrize("address", ["me:hunter2@127.0.0.1:{}/lab", "127.0.0.1:{}/lab?password=hunter2"])
def test_a_password_in_the_spec_is_refused_unquoted(server, start, line, address):
    with pytest.raises(InputError, match="PGPASSWORD") as refused:
        start(spec("[store]\n" + line.format("postgresql://" + address.format(server.port))))
    assert "hunter2" not in str(refused.value)


@pytest.mark.parametrize("password", ["it's", "two words", "12 o'clock"])
def test_a_password_with_a_quote_or_a_space_is_refused_too(password):
    with pytest.raises(InputError, match="PGPASSWORD"):
        parse_toml(f'url = "postgresql://me:{password}@db/lab"')
    assert parse_toml("url = 'postgresql://db:5432/lab'  # ask ada@example.org")


def test_a_replay_stays_out_of_the_database(url, postgres, folder, tmp_path):
    path = folder(spec(f'[candidates]\nfile = "all.csv"\n[store]\nurl = "{url}"'), {"all.csv": RUNS})
    (scratch := tmp_path / "scratch").mkdir()
    assert str(stored(ReplaySpec(path, None).start(scratch)).database) == str(scratch / "campaign.db")
