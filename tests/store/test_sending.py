"""A send that was given up on, as other processes see it."""

import threading

import pytest
from loopdesign_plugins.folder import FolderLab

from loopdesign import LabError
from loopdesign.lab import line
from loopdesign.loop.locks import Locks
from tests.loop.kit import spec, step, stored, until


def test_no_other_process_resends_while_a_send_may_still_go_out(backend, start, monkeypatch):
    campaign, release, sent = start(spec('[lab]\nplugin = "folder"')), threading.Event(), []
    submit = FolderLab.submit

    def slow_at_first(lab, handover):
        sent.append(handover.key)
        if len(sent) == 1:
            release.wait()
        return submit(lab, handover)

    def wait_for_all_but_that(futures, seconds):
        until(lambda: futures[0].done() or sent)
        return wait(futures, 0)

    wait = line.wait
    monkeypatch.setattr(FolderLab, "submit", slow_at_first)
    with monkeypatch.context() as hurried, pytest.raises(LabError, match="gave no answer"):
        hurried.setattr(line, "wait", wait_for_all_but_that)
        step(campaign)
    monkeypatch.setattr(line, "_running", {})  # Another process shares only the store.
    with pytest.raises(LabError, match="still busy with a send"):
        step(campaign)
    release.set()
    until(lambda: not Locks(stored(campaign).database).is_sending())
    step(campaign)
    assert sent == ["batch-001"] and campaign.status()["statuses"] == {"pending": 4}
