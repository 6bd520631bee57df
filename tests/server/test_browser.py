import signal

import pandas as pd
import psutil

from tests.loop import kit
from tests.loop.kit import until

ODD = "</script><img src=x onerror=alert(1)>"


def wait_for_plots(page):
    page.wait_for_function("[...document.querySelectorAll('.plot')].every(plot => plot.querySelector('.main-svg'))")
    assert page.locator(".plot .scatterlayer .point").count() >= 6


def test_from_a_report_through_review_and_results_to_the_next_batch(start, serve_command, page):
    parameters = kit.PARAMETERS.replace("dppf", ODD)
    campaign = start(kit.spec("[lab]\nreview = true\n", size=3, parameters=parameters))
    campaign.tell(pd.DataFrame({"loading": range(6), "ligand": ["PPh3", ODD] * 3, "y": [1, 4, 3, 7, 5, 9]}))
    first, *rest = [experiment.id for experiment in campaign.step().proposed]

    page.context.set_offline(True)
    page.goto(campaign.report().as_uri())
    wait_for_plots(page)
    page.context.set_offline(False)

    server, address = serve_command(campaign)
    page.goto(address)
    assert "token" not in page.url
    page.get_by_label("Record my changes as").fill("Zoë <b>")
    page.get_by_role("button", name="Set", exact=True).click()
    page.get_by_role("link", name="batch 1", exact=True).click()
    page.wait_for_url("**/batches/1")
    wait_for_plots(page)

    proposal = page.locator(f"article#{first}")
    proposal.get_by_label("why not").fill(ODD)
    proposal.get_by_role("button", name="Reject").click()
    proposal.get_by_text("Rejected by Zoë <b>").wait_for()
    assert ODD in proposal.inner_text() and not (campaign.folder / "outbox").exists()

    page.get_by_role("button", name="Approve all 2").click()
    page.get_by_role("link", name="batch 2", exact=True).wait_for()
    page.locator("#stepping").wait_for(state="detached")
    assert list(kit.sheet(campaign).id) == rest
    (replacement,) = campaign.awaiting_review().id
    page.locator(f"article#{replacement}").get_by_role("button", name="Approve").click()
    page.get_by_label(f"{replacement} y").wait_for()
    page.locator("#stepping").wait_for(state="detached")

    for id, result in zip([*rest, replacement], ["12.5", "8 ± 0.5", "6"], strict=True):
        page.get_by_label(f"{id} y").fill(result)
    page.get_by_label(f"{replacement} notes").fill(f"=cmd() {ODD}")
    page.get_by_role("button", name="Record results").click()
    page.get_by_role("link", name="batch 3", exact=True).wait_for()

    following = campaign.awaiting_review()
    assert list(following.batch) == [3, 3, 3]
    for id in following.id:
        page.locator(f"#review article#{id}").wait_for()
    assert "12.5" in page.locator("header").inner_text() and ODD in page.locator("#decisions").inner_text()
    assert page.locator("img").count() == 0
    assert kit.row(campaign, replacement).notes == f"=cmd() {ODD}"
    assert set(campaign.decisions().who) == {"Zoë <b>"}

    until((campaign.folder / "reports" / "batch-002.html").exists)

    # Models were fitted, but not by the process that answers requests.
    assert not any("libtorch" in each.path for each in psutil.Process(server.pid).memory_maps())
    server.send_signal(signal.SIGINT)
    assert "Traceback" not in server.communicate(timeout=180)[1] and server.returncode == 0
