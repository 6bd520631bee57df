"""The manual's pages, and the examples in them."""

import re
import shlex
import tomllib
from pathlib import Path
from typing import NamedTuple

import tomli_w
from typer.testing import CliRunner

from loopdesign.commands.app import app

ROOT = Path(__file__).parents[2]
PAGES = {
    path.relative_to(ROOT).as_posix(): path.read_text(encoding="utf-8")
    for pattern in ("*.md", "docs/**/*.md", "campaigns/*/*.md")
    for path in sorted(ROOT.glob(pattern))
}
_EXAMPLE = re.compile(r"^```(\w*) ?(.*)\n((?s:.*?))^```$|^    (loopdesign .*)", re.MULTILINE)


class Example(NamedTuple):
    """A fenced block, whose `title` follows its language, or an indented line of the kind "command"."""

    page: str
    kind: str
    title: str
    text: str


def examples(*pages, kind=None):
    found = [
        Example(page, language or "command", title, body or command)
        for page in pages or PAGES
        for language, title, body, command in _EXAMPLE.findall(PAGES[page])
    ]
    return [example for example in found if kind in (None, example.kind)]


def words(command):
    return shlex.split(command, comments=True)[1:]


def run(command):
    result = CliRunner().invoke(app, words(command), catch_exceptions=False)
    assert result.exit_code == 0, f"{command}\n{result.output}"
    return result.output


def with_sections(spec, fragment):
    return tomli_w.dumps(tomllib.loads(spec) | tomllib.loads(fragment))
