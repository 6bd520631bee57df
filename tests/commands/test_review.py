import os
import pty

import pytest

from loopdesign import Campaign
from tests.commands.test_commands import loopdesign
from tests.loop import kit

ODD = "[red]\x1b]0;x\x07</script>"


@pytest.fixture
def campaign(start):
    campaign = start(kit.spec("[lab]\nreview = true\n"))
    campaign.step()
    return campaign


def test_flags_decide_and_the_log_shows_reasons_as_text(campaign):
    ids, folder = list(campaign.awaiting_review().id), campaign.folder
    assert all(id in loopdesign("review", folder).stdout for id in ids)
    assert "earlier proposals await review" in loopdesign("step", folder).stdout
    assert "Give a reason" in loopdesign("review", folder, "--reject", ids[0], "--approve-all", status=2).stderr
    assert "--edit ID or --add" in loopdesign("review", folder, "--set", "loading=1", status=2).stderr
    assert campaign.decisions().empty
    loopdesign("review", folder, "--edit", ids[1], "--set", "loading=0.5")
    loopdesign("review", folder, "--add", "--set", "loading=1", "--set", "ligand=dppf")
    output = loopdesign("review", folder, "--reject", ids[0], "--reason", ODD, "--approve-all", "--by", "Ada").stdout
    assert "Nothing awaits review" in output
    log = loopdesign("review", folder, "--log").stdout
    assert "Ada" in log and "[red]?]0;x?</script>" in log
    campaign.step()
    assert list(kit.sheet(campaign).id[:2]) == ids[2:] and list(kit.sheet(campaign).loading[2:]) == ["0.5", "1"]


def test_approve_all_leaves_a_replacement_that_arrives_meanwhile(campaign, monkeypatch):
    reject = Campaign.reject

    def reject_and_refill(self, *ids, reason):
        rejected = reject(self, *ids, reason=reason)
        campaign.step(report=False)
        return rejected

    monkeypatch.setattr(Campaign, "reject", reject_and_refill)
    first = campaign.awaiting_review().id[0]
    loopdesign("review", campaign.folder, "--reject", first, "--reason", "no", "--approve-all")
    assert kit.statuses(campaign) == ["rejected", "proposed", "proposed", "proposed", "awaiting review"]


def test_on_a_terminal_it_asks_about_each(campaign):
    ids = list(campaign.awaiting_review().id)
    keyboard, terminal = pty.openpty()
    answers = ["a", "r", "", "r", "too dear", "s", "e", "99", "", "", "e", "0.5", "", "milder", "l"]
    os.write(keyboard, "\n".join([*answers, ""]).encode())
    process = kit.launch("review", campaign.folder, stdin=terminal)
    _, errors = process.communicate(timeout=180)
    os.close(keyboard), os.close(terminal)
    assert process.returncode == 0 and "Give a reason" in errors and "parameters.loading.range" in errors
    decisions = campaign.decisions()
    edited = decisions.id[3]
    assert decisions[["id", "decision", "reason"]].to_numpy().tolist() == [
        [ids[0], "approved", ""],
        [ids[1], "rejected", "too dear"],
        [ids[3], f"edited into {edited}", "milder"],
        [edited, "approved", ""],
    ]
    assert list(campaign.awaiting_review().id) == [ids[2]]
