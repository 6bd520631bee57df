import re
import threading
from contextlib import ExitStack

import httpx
import pytest

from loopdesign import Campaign
from loopdesign.server import worker
from loopdesign.server.app import Server
from tests.loop.kit import launch
from tests.processes import warm_processes


@pytest.fixture
def serve(monkeypatch):
    """Serve a campaign from a thread, and return a client that has the token. Its workers start warm."""
    monkeypatch.setattr(worker, "get_context", lambda _: warm_processes())
    with ExitStack() as stack:

        def begin(campaign):
            server = Server(Campaign.open(campaign.folder))
            thread = threading.Thread(target=server.run)
            thread.start()
            stack.callback(thread.join)
            stack.callback(setattr, server, "should_exit", True)
            headers = {"Authorization": f"Bearer {server.token}"}
            client = httpx.Client(base_url=server.address, headers=headers, timeout=180, trust_env=False)
            stack.enter_context(client).get("/api/status").raise_for_status()
            return client

        yield begin


@pytest.fixture
def serve_command():
    """Run `loopdesign serve`, and return its process and the address that it prints."""
    with ExitStack() as stack:

        def begin(campaign):
            process = stack.enter_context(launch("serve", campaign.folder, "--port", 0))
            stack.callback(process.kill)
            return process, re.fullmatch(r"Open (http://127\.0\.0\.1:\S+)\n", process.stdout.readline())[1]

        yield begin
