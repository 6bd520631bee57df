"""A backup is older than the lab's memory."""

import json
import sys

import pytest
from loopdesign_plugins.command import CommandLab

from loopdesign import Campaign
from tests.loop.kit import append, spec, statuses, step, tell


@pytest.fixture
def restored(tmp_path):
    def restore(campaign, folder=tmp_path / "restored", **options):
        campaign.backup(tmp_path / "backup.zip")
        return Campaign.restore(folder, tmp_path / "backup.zip", **options)

    return restore


def sent(start, lab):
    campaign = start(spec(f"[lab]\n{lab}", top="budget = 4"))
    return campaign, [experiment.id for experiment in step(campaign).proposed]


def test_what_was_approved_is_not_sent_until_a_result_or_a_person_settles_it(backend, start, restored, caplog):
    campaign, (ran, not_run, unknown, _) = sent(start, "review = true")
    campaign.approve(ran, not_run, unknown)
    again = restored(campaign, name="again")
    assert statuses(again) == [*["in doubt"] * 3, "awaiting review"] and f'"{unknown}"' in caplog.text
    step(again)
    assert not (again.folder / "outbox").exists() and "may have run since" in again.history(unknown)["reason"].iloc[-1]
    tell(again, ran, y=1)
    again.resolve(not_run, ran=False, reason="not on the rig")
    assert [experiment.repeats for experiment in step(again).proposed] == [not_run]
    assert statuses(again)[:3] == ["done", "equipment", "in doubt"]


def test_a_record_that_only_moves_doubts_nothing(start, restored, url):
    campaign, ids = sent(start, "review = true")
    campaign.approve(*ids)
    assert statuses(restored(campaign, campaign.folder, to=url)) == ["proposed"] * 4


def test_what_no_robot_had_claimed_is_not_on_offer_again(start, restored):
    campaign, _ = sent(start, 'plugin = "server"')
    campaign.claim("a", "1")
    again = restored(campaign)
    step(again)
    assert statuses(again) == ["pending", *["in doubt"] * 3] and not again.claim("b", "1")


def test_a_programs_queue_does_not_come_back(start, restored, monkeypatch):
    monkeypatch.setattr(CommandLab, "_start_workers", lambda _: None)
    campaign, _ = sent(start, f'plugin = "command"\ncommand = {json.dumps([sys.executable])}')
    again = restored(campaign)
    step(again)
    assert [len(list(each.folder.glob("runs/queued/*"))) for each in (campaign, again)] == [4, 0]
    assert statuses(again) == ["in doubt"] * 4


def test_nor_does_it_stay_in_a_folder_that_lost_its_record(start, monkeypatch, tmp_path):
    monkeypatch.setattr(CommandLab, "_start_workers", lambda _: None)
    campaign, _ = sent(start, f'plugin = "command"\ncommand = {json.dumps([sys.executable])}')
    campaign.backup(tmp_path / "backup.zip")
    (campaign.folder / "campaign.db").unlink()
    again = Campaign.restore(campaign.folder, tmp_path / "backup.zip")
    assert statuses(again) == ["in doubt"] * 4 and not list(again.folder.glob("runs/queued/*"))


@pytest.mark.parametrize(("option", "marker"), [("", "batch-001.csv.ready"), ('preset = "nimo"', "inputend.txt")])
def test_a_marker_does_not_come_back(start, restored, option, marker):
    campaign, _ = sent(start, f'plugin = "folder"\n{option}')
    again = restored(campaign)
    step(again)
    assert [(each.folder / "outbox" / marker).exists() for each in (campaign, again)] == [True, False]
    assert statuses(again) == ["in doubt"] * 4


def test_nor_does_one_in_an_outbox_that_is_named_by_its_absolute_path(start, restored):
    campaign = start(spec(top="budget = 4"))
    (outbox := campaign.folder / "robot" / "jobs").mkdir(parents=True)
    append(campaign, f"[lab]\nplugin = 'folder'\noutbox = '{outbox}'")
    step(campaign)
    again = restored(campaign)
    assert [(each.folder / "robot/jobs/batch-001.csv.ready").exists() for each in (campaign, again)] == [True, False]
    assert statuses(again) == ["in doubt"] * 4


def test_an_outbox_elsewhere_is_left_alone(start, restored, tmp_path):
    (share := tmp_path / "share").mkdir()
    campaign, _ = sent(start, f"plugin = 'folder'\noutbox = '{share}'")
    assert statuses(restored(campaign)) == ["pending"] * 4 and (share / "batch-001.csv.ready").exists()
