import gc
import itertools
import os
import shutil
from pathlib import Path

import pytest

from loopdesign import Campaign

# The tests must never reach a developer's own database or cluster.
os.environ.pop("LOOPDESIGN_STORE_URL", None)
os.environ.pop("LOOPDESIGN_SCHEDULER", None)


def pytest_collection_finish():
    gc.freeze()  # Or every full collection would walk through all that torch, Ax and the rest have imported.


@pytest.fixture
def folder(tmp_path):
    """Write a campaign folder from a spec's text, with files given as {name: text or DataFrame}."""
    numbers = itertools.count(1)

    def write(spec, files=None):
        path = tmp_path / f"campaign-{next(numbers)}"
        path.mkdir()
        (path / "campaign.toml").write_text(spec, encoding="utf-8")
        for name, content in (files or {}).items():
            text = content if isinstance(content, str) else content.to_csv(index=False)
            (path / name).write_text(text, encoding="utf-8")
        return path

    return write


@pytest.fixture
def start(folder):
    """The same as `folder`, but returns the started campaign."""
    return lambda spec, files=None: Campaign.start(folder(spec, files))


@pytest.fixture
def public_data():
    """Find a public data file by name under LOOPDESIGN_DATA, or skip the test."""

    def find(name):
        data = os.environ.get("LOOPDESIGN_DATA")
        found = sorted(Path(data).rglob(name)) if data else []
        if not found:
            pytest.skip(f"{name} is not in the folder that LOOPDESIGN_DATA names")
        return found[0]

    return find


@pytest.fixture
def page():
    """A page in headless Chromium. The test fails if anything logs an error to its console or opens a dialog."""
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not on the PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=["--disable-gpu", "--disable-quic"])
        page, faults = browser.new_page(), []
        page.set_default_timeout(120_000)
        page.on("console", lambda message: faults.append(message.text) if message.type == "error" else None)
        page.on("pageerror", lambda error: faults.append(str(error)))
        page.on("dialog", lambda dialog: (faults.append(f"a dialog: {dialog.message}"), dialog.dismiss()))
        yield page
        browser.close()
    assert not faults
