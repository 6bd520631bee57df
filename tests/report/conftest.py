import json
import re
from html.parser import HTMLParser

import pytest

_VOID = {"br", "wbr", "meta", "img", "input", "link"}


class Page(HTMLParser):
    """A report as a reader meets it: the text under each element that has an id, its tags and its plots."""

    def __init__(self, path):
        super().__init__()
        self.tags, self._open, self._texts, self.scripts = [], [], {"": []}, []
        self.feed(path.read_text(encoding="utf-8"))
        self.facts = json.loads(path.with_suffix(".json").read_bytes())
        self.plots = json.loads(self.scripts[0]) if self.scripts else []

    def handle_starttag(self, tag, attrs):
        self.tags.append((tag, dict(attrs)))
        if tag in ("td", "th", "br", "p"):
            self.handle_data(" ")
        if tag not in _VOID:
            self._open.append((tag, dict(attrs).get("id")))

    def handle_endtag(self, tag):
        assert self._open.pop()[0] == tag

    def handle_data(self, data):
        inside = self._open[-1][0] if self._open else None
        if inside == "script":
            self.scripts.append(data)
        elif inside != "style":
            for id in ["", *(id for _, id in self._open if id)]:
                self._texts.setdefault(id, []).append(data)

    def __getitem__(self, id):
        return re.sub(r"\s+", " ", "".join(self._texts[id]))

    def __contains__(self, text):
        return text in self[""]

    def traces(self, name, plot=0):
        return [trace for trace in self.plots[plot]["data"] if trace["name"] == name]

    def trace(self, name):
        """The first of this name in any plot."""
        return next(trace for plot in self.plots for trace in plot["data"] if trace["name"] == name)


@pytest.fixture
def report():
    """Write a campaign's reports and read one batch's, by default the last."""
    return lambda campaign, batch=None, **options: Page(campaign.report(batch, **options))


@pytest.fixture
def summary():
    return lambda campaign: Page(campaign.report().with_name("summary.html"))
