import json
import math
import re
import stat
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import psutil
import pytest

from loopdesign import InputError
from loopdesign.server.app import MAX_UPLOAD_BYTES, Server
from tests.loop import kit
from tests.loop.kit import until

QUEUE = '[lab]\nplugin = "server"\n'
ODD = '"><img src=x onerror=alert(1)></script>'
SLOW_LAB = """
import os, pathlib, time

def measure(recipe):
    pathlib.Path(__file__).with_name(f"began-{os.getpid()}").touch()
    time.sleep(600)
"""


def stepped(start, lab="", **options):
    campaign = start(kit.spec(lab, **options))
    return campaign, [experiment.id for experiment in campaign.step().proposed]


def claim(client, robot, key, **more):
    answer = client.post("/api/claims", json={"robot": robot, "key": key, **more}).raise_for_status().json()
    return [job["id"] for job in answer["experiments"]]


def test_without_the_token_or_from_another_origin_nothing_changes(start, serve):
    campaign, (sent, held, *_) = stepped(start, QUEUE + "review = true\n")
    campaign.approve(sent)
    campaign.step()
    client = serve(campaign)
    bearer, origin = client.headers.pop("Authorization"), str(client.base_url).rstrip("/")
    welcome = client.get("/", params={"token": bearer.split()[1]}).headers["set-cookie"]
    assert "HttpOnly" in welcome
    cookie = welcome.split(";")[0]
    client.cookies.clear()
    changes = {
        "/edit": {"data": {"id": held, "set loading": "99"}},
        "/add": {"data": {"set loading": "99"}},
        "/step": {},
        "/approve": {"data": {"id": held}},
        "/reject": {"data": {"id": held, "reason": "no"}},
        "/api/claims": {"json": {"robot": "a", "key": "1"}},
        "/results": {"data": {"ids": sent, f"{sent} notes": "seen"}},
        "/upload": {"files": {"file": ("r.csv", f"id,y\n{sent},1\n")}},
        "/api/results": {"json": {"robot": "a", "results": [{"id": sent, "y": [1, 2]}]}},
    }
    refused = [
        ({}, 401),
        ({"Origin": origin}, 401),
        ({"Authorization": bearer[:-1]}, 401),
        ({"Authorization": "Bearer é".encode()}, 401),
        ({"Cookie": cookie + "x", "Origin": origin}, 401),
        ({"Cookie": cookie}, 403),
        ({"Cookie": cookie, "Origin": "null"}, 403),
        ({"Cookie": cookie, "Origin": "http://127.0.0.1:1"}, 403),
        ({"Authorization": bearer, "Origin": "https://other.example"}, 403),
        ({"Cookie": cookie, "Host": "other.example", "Origin": "http://other.example"}, 400),
    ]
    before = kit.store_bytes(campaign)
    for headers, status in refused:
        assert {client.post(path, headers=headers, **body).status_code for path, body in changes.items()} == {status}
    for path in (
        "/",
        "/?token=wrong",
        "/batches/1",
        "/outbox/x",
        "/api/status",
        "/api/experiments",
        "/api/openapi.json",
    ):
        assert client.get(path).status_code == 401
    assert kit.store_bytes(campaign) == before
    for path, body in list(changes.items())[3:]:
        assert client.post(path, headers={"Cookie": cookie, "Origin": origin}, **body).status_code in (200, 303)
        assert before != (before := kit.store_bytes(campaign))


def test_the_token_is_private_and_outlasts_the_server(start, serve, monkeypatch):
    campaign = start(kit.spec())
    assert serve(campaign).headers["Authorization"] == serve(campaign).headers["Authorization"]
    assert stat.S_IMODE((campaign.folder / ".loopdesign" / "token").stat().st_mode) == 0o600
    with pytest.raises(InputError, match="another --port"):
        Server(campaign, port=serve(campaign).base_url.port)
    with pytest.raises(InputError, match="wildcard"):
        Server(campaign, names=["*"])
    monkeypatch.setenv("LOOPDESIGN_TOKEN", "")
    with pytest.raises(InputError, match="16 or more"):
        Server(campaign)


def test_robots_at_two_servers_never_claim_the_same_experiment(start, serve):
    campaign, ids = stepped(start, QUEUE, size=24)
    clients = [serve(campaign), serve(campaign)]
    with ThreadPoolExecutor(8) as pool:
        # Each claim is sent to both servers at once, as by a robot that lost its answer.
        answers = list(pool.map(lambda n: claim(clients[n % 2], f"robot {n // 8}", f"key {n // 2 % 4}"), range(48)))
    assert answers[::2] == answers[1::2]
    assert sorted(id for answer in answers[::2] for id in answer) == ids
    assert claim(serve(campaign), "robot 0", "key 0") == answers[0]
    assert list(campaign.history(*answers[0]).who)[-1] == "robot 0"


def test_a_robot_gets_whole_samples_and_only_approved_ones(start):
    sweep = '[parameters.t]\ntype = "number"\nsweep = [1, 2]\n'
    campaign, ids = stepped(start, QUEUE + "review = true\n", parameters=kit.PARAMETERS + sweep, size=6)
    assert campaign.claim("a", "1") == []
    campaign.approve(ids[0], ids[2])
    campaign.step()
    assert [e.id for e in campaign.claim("a", "1")] == ids[:2]
    assert [e.id for e in campaign.claim("b", "1", samples=5)] == ids[2:4]


def test_what_people_have_on_a_run_sheet_cannot_be_claimed(start, serve):
    campaign, _ = stepped(start)
    answer = serve(campaign).post("/api/claims", json={"robot": "a", "key": "1"})
    assert answer.status_code == 422 and 'plugin = "server"' in answer.json()["detail"]


def test_results_are_taken_once_and_all_or_nothing(start, serve):
    campaign, _ = stepped(start, QUEUE, top="budget = 2")
    client = serve(campaign)
    first, second = claim(client, "a", "1", samples=2)

    def post(*results):
        return client.post("/api/results", json={"robot": "a", "results": results})

    for bad in ({"id": second, "y": "lots"}, {"id": "E0099-XXXX", "y": 1}, {"y": 1}):
        assert post({"id": first, "y": 1}, bad).status_code == 422
    assert post({"id": first, "yy": 1}).status_code == 422
    for blank in ("NaN", "null", "[]", '""'):
        body = f'{{"robot": "a", "results": [{{"id": "{first}", "y": 1}}, {{"id": "{second}", "y": {blank}}}]}}'
        answer = client.post("/api/results", content=body, headers={"Content-Type": "application/json"})
        assert answer.status_code == 422 and f"no result for {second}" in answer.json()["detail"]
    assert campaign.status()["results"] == 0
    assert post({"id": first, "y": [1, 2]}).json()["updated"] == 1
    assert post({"id": first, "y": [1, 2]}).json()["unchanged"] == 1
    assert "already has" in post({"id": first, "y": 3}).json()["detail"]
    assert [(job["id"], job["claimed_by"]) for job in client.get("/api/experiments").json()] == [(second, "a")]
    post({"id": second, "status": "failed"}).raise_for_status()
    assert list(campaign.export().status) == ["done", "failed"] and kit.row(campaign, first).y == 1.5
    assert "budget" in client.post("/api/claims", json={"robot": "a", "key": "2"}).json()["ended"]
    described = client.get("/api/openapi.json").json()["paths"]
    assert described.keys() == {"/api/status", "/api/experiments", "/api/claims", "/api/results"}


def test_json_that_cannot_be_written_again_is_refused(start, serve):
    campaign, (id, *_) = stepped(start, QUEUE)
    client, before, half = serve(campaign), kit.store_bytes(campaign), "\ud800"
    claims = [{"samples": math.nan}, {"samples": math.inf}, {"robot": half}, {"key": half}, {half: 1}, {"x": math.nan}]
    results = [{"id": half}, {"id": math.nan}, {"y": half}, {"notes": half}, {half: 1}, {"loading": {half: 1}}]
    results += [{"y": math.inf}, {"y": 10**400}, {"y": json.loads("[" * 600 + "]" * 600)}, {"loading": {"a": 10**400}}]
    for path, body in [
        *(("/api/claims", {"key": "1"} | each) for each in claims),
        ("/api/claims", {"key": "1", "robot": "a\0"}),
        *(("/api/results", {"results": [{"id": id, "y": 1} | each]}) for each in results),
    ]:
        text = json.dumps({"robot": "a"} | body)
        answer = client.post(path, content=text, headers={"Content-Type": "application/json"})
        assert answer.status_code == 422 and answer.json()["detail"], text
    assert kit.store_bytes(campaign) == before


def test_the_manuals_robot_works_through_a_campaign(start, serve, monkeypatch):
    campaign, _ = stepped(start, QUEUE, top="budget = 2")
    client = serve(campaign)
    monkeypatch.setenv("LOOPDESIGN_TOKEN", client.headers["Authorization"].split()[1])
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    manual = (Path(__file__).parents[2] / "docs" / "server.md").read_text(encoding="utf-8")
    names = {"ADDRESS": client.base_url, "measure": lambda recipe: {"y": 2 * recipe["loading"]}}
    exec(re.search(r"```python\n(.*?)```", manual, re.DOTALL)[1], names)
    names["lab"].close()
    done = campaign.export()
    assert len(done) == 2 and list(done.y) == list(2 * done.loading)


def test_an_upload_is_limited_and_its_name_is_only_a_name(start, serve):
    campaign, ids = stepped(start)
    client = serve(campaign)
    sheet = client.get("/outbox/batch-001.csv").text
    assert ids[0] in sheet and client.get("/outbox/..%2Fcampaign.toml").status_code == 404
    table = f"id,y\n{ids[0]},4\n"
    assert client.post("/upload", files={"file": ("r.csv", table + " " * MAX_UPLOAD_BYTES)}).status_code == 413
    unannounced = iter([b" " * MAX_UPLOAD_BYTES, b"{}"])
    assert client.post("/api/results", content=unannounced).status_code == 413
    assert "Save it as" in client.post("/upload", files={"file": ("..", table)}).text
    assert campaign.status()["results"] == 0
    name = str(campaign.folder / "r.csv")
    assert "r.csv: updated 1" in client.post("/upload", files={"file": (name, table)}, follow_redirects=True).text
    assert kit.row(campaign, ids[0]).y == 4 and not (campaign.folder / "r.csv").exists()


def test_a_refused_form_keeps_what_was_typed_as_text(start, serve):
    spec = kit.spec(QUEUE + "review = true\n").replace('"trial"', f"'{ODD}'").replace('"dppf"', f"'{ODD}'")
    campaign = start(spec.replace("objectives.y", f"objectives.'{ODD}'").replace(".loading", f".'x{ODD}'"))
    ids = [experiment.id for experiment in campaign.step().proposed]
    with campaign.signed(ODD):
        campaign.reject(ids[3], reason=ODD)
    campaign.approve(*ids[:2])
    campaign.step()
    campaign.claim(ODD, "1")
    typed = {"ids": " ".join(ids[:2]), f"{ids[0]} {ODD}": "41.5", f"{ids[1]} {ODD}": ODD}
    answer = serve(campaign).post("/results", data=typed)
    assert answer.status_code == 422 and "row 2" in answer.text and 'value="41.5"' in answer.text
    assert "&lt;img src=x" in answer.text and not re.search("<img|</script", answer.text)
    assert campaign.status()["results"] == 0


def test_a_long_step_keeps_no_request_waiting_and_dies_with_the_server(start, serve_command):
    lab = '[lab]\nplugin = "python"\nfunction = "slow.py:measure"\nreview = true\n'
    campaign = start(kit.spec(lab), {"slow.py": SLOW_LAB})
    ids = [experiment.id for experiment in campaign.step().proposed]
    server, address = serve_command(campaign)

    def next_worker():
        began = until(lambda: next(campaign.folder.glob("began-*"), None))
        began.unlink()
        return psutil.Process(int(began.name.removeprefix("began-")))

    with httpx.Client(base_url=address.split("/?")[0], timeout=180, trust_env=False, follow_redirects=True) as client:
        client.get(address)
        client.headers["Origin"] = str(client.base_url).rstrip("/")
        assert "Approved 4" in client.post("/approve", data={"id": " ".join(ids)}).text
        worker = next_worker()
        assert client.get("/api/status").json()["stepping"] and ids[0] in client.get("/").text
        worker.kill()
        assert "was killed" in until(lambda: client.get("/api/status").json()["problems"])[0]
        assert "Edited" in client.post("/edit", data={"id": ids[3], "set loading": "0.5"}).text
        client.post("/approve", data={"id": campaign.awaiting_review().id[0]})
        worker = next_worker()
    server.kill()
    until(lambda: not worker.is_running() or worker.status() == psutil.STATUS_ZOMBIE)
