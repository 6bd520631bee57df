"""A robot with a small JSON API. docs/labs/http.md has the contract."""

import json
import os
import re
import time
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple
from urllib.parse import quote, urlencode, urlsplit

import urllib3
from pydantic import BaseModel, Field, ValidationError

from loopdesign.lab import (
    Delivery,
    Handover,
    InputError,
    Lab,
    LabError,
    LabOptions,
    NotSent,
    Presence,
    Receipt,
    Setting,
)
from loopdesign_plugins.endpoint import LOOPBACK, check_variable_name

_MOST_BYTES = 16 << 20
_POLLS_BETWEEN_ROLL_CALLS = 30
_HELD = ("queued", "running", "done")


class HttpOptions(LabOptions):
    url: str
    token_env: str | None = None
    token_over_http: bool = False
    ca_file: str | None = None
    resend_is_safe: bool = False
    simulation: str | None = None


class _Report(BaseModel, coerce_numbers_to_str=True):
    id: str = Field(min_length=1)
    key: str | None = None
    results: dict[str, Any]


class _Answer(NamedTuple):
    request: str
    status: int
    text: str
    excerpt: str

    def __str__(self) -> str:
        return f"{self.request} answered {self.status} {self.excerpt}".strip()

    def succeeded(self) -> "_Answer":
        if not 200 <= self.status < 300:
            raise LabError(f"The http lab failed: {self}")
        return self

    def field(self, name: str) -> Any:
        try:
            return json.loads(self.succeeded().text)[name]
        except (ValueError, LookupError, TypeError, RecursionError):
            raise LabError(f'The http lab failed: expected a JSON object with "{name}", but {self}') from None


class HttpLab(Lab[HttpOptions]):
    Options = HttpOptions
    one_at_a_time = True
    timeout = 30

    def __init__(self, setting: Setting, options: HttpOptions) -> None:
        super().__init__(setting, options)
        self.resend_is_safe, self.simulation = options.resend_is_safe, options.simulation
        _check(options)
        self._connected, self._token, self._next_roll_call = False, "", 0.0

    def connect(self) -> None:
        if self._connected:
            return
        if name := self.options.token_env:
            self._token = os.environ.get(name, "").strip()
            if not re.fullmatch(r"[!-~]+", self._token):
                raise InputError(
                    "campaign.toml, lab.token_env: the environment variable that it names is not set, "
                    "or has more in it than a token."
                )
        self._ready()
        self._connected, self._next_roll_call = True, 0.0

    def close(self) -> None:
        self._connected = False

    def submit(self, handover: Handover) -> Receipt:
        (job,) = handover.jobs
        body = {"id": job.id, "campaign": self.setting.spec.name, "batch": handover.batch}
        body |= {"position": job.position, "parameters": job.parameters}
        answer = self._request("POST", "experiments", body, {"Idempotency-Key": job.id})
        # A server error or a proxy's time-out can come after the robot has begun. A refusal cannot.
        if 400 <= answer.status < 500 and answer.status not in (408, 409):
            raise NotSent(str(answer))
        return Receipt(f"HTTP {answer.status if answer.status == 409 else answer.succeeded().status}")

    def look_up(self, handover: Handover) -> Presence:
        return self._presence(handover.jobs[0].id)

    def collect(self, awaited: Mapping[str, str]) -> Iterable[Delivery]:
        # Asked before the results are, so that a robot may forget an experiment as soon as its result is ready.
        forgotten = self._roll_call(awaited)
        for report in self._ready():
            # Without a key it is the only report, so nothing more is to be waited for.
            lost = {} if report.key else {report.id: "the robot's report has not all of its results"}
            yield Delivery(report.key or report.id, [self._hidden(report.results) | {"id": report.id}], lost=lost)
        if forgotten:
            yield Delivery("the robot", lost=dict.fromkeys(forgotten, "the robot no longer knows it"))

    def acknowledge(self, delivery: Delivery, problems: Sequence[str]) -> None:
        if (
            delivery.content
            and (answer := self._request("DELETE", f"results/{quote(delivery.name, '')}")).status != 404
        ):
            answer.succeeded()

    def cancel(self, id: str, reference: str) -> bool:
        answer = self._request("DELETE", f"experiments/{id}")
        return answer.status not in (202, 404, 405, 409, 501) and bool(answer.succeeded())

    def _ready(self) -> list[_Report]:
        answer = self._request("GET", f"results?{urlencode({'campaign': self.setting.spec.name})}")
        try:
            return [_Report.model_validate(each) for each in answer.field("results")]
        except (ValidationError, TypeError):
            raise LabError(f'The http lab failed: each result needs "id" and "results", but {answer}') from None

    def _roll_call(self, awaited: Iterable[str]) -> list[str]:
        """A robot that has restarted would otherwise be waited for for ever."""
        if time.monotonic() < self._next_roll_call:
            return []
        forgotten = [id for id in awaited if self._presence(id) is not Presence.FOUND]
        self._next_roll_call = time.monotonic() + _POLLS_BETWEEN_ROLL_CALLS * self.setting.spec.lab.poll_seconds
        return forgotten

    def _presence(self, id: str) -> Presence:
        answer = self._request("GET", f"experiments/{id}")
        if answer.status in (404, 410):
            return Presence.UNKNOWN
        state = answer.field("state")
        return Presence.FOUND if state in _HELD else Presence.ABSENT if state == "absent" else Presence.UNKNOWN

    def _request(self, method: str, path: str, body: Any = None, headers: Mapping[str, str] | None = None) -> _Answer:
        """Never repeated or redirected. Each has a new connection, as a stale one would leave a send in doubt."""
        url, ca_file = f"{self.options.url.rstrip('/')}/{path}", self.options.ca_file
        sent = {"Accept": "application/json", "Connection": "close", **(headers or {})}
        sent |= {"Authorization": f"Bearer {self._token}"} if self._token else {}
        try:
            with urllib3.PoolManager(ca_certs=ca_file and str(self.setting.folder / ca_file)) as pool:
                response = pool.request(
                    method,
                    url,
                    json=body,
                    headers=sent,
                    timeout=self.timeout,
                    retries=False,
                    redirect=False,
                    preload_content=False,
                )
                with response:
                    content = b"".join(_limited(response.stream(), url))
        except urllib3.exceptions.ConnectTimeoutError as error:
            raise NotSent(f"{url} cannot be reached ({error.__cause__}).") from None
        except urllib3.exceptions.HTTPError as error:
            raise LabError(self._hidden(f"The http lab failed: {method} {url}: {error}.")) from None
        text = content.decode("utf-8-sig", errors="replace")
        return _Answer(f"{method} {url}", response.status, text, " ".join(self._hidden(text).split())[:200])

    def _hidden(self, said: Any) -> Any:
        """A robot may quote the token back, in an error or in its notes."""
        if isinstance(said, dict):
            return {self._hidden(key): self._hidden(value) for key, value in said.items()}
        if isinstance(said, list):
            return [self._hidden(each) for each in said]
        if isinstance(said, str) and self._token:
            for spelling in (self._token, json.dumps(self._token)[1:-1], self._token.replace("/", r"\/")):
                said = said.replace(spelling, "[token]")
        return said


def _limited(chunks: Iterable[bytes], url: str) -> Iterable[bytes]:
    size = 0
    for chunk in chunks:
        if (size := size + len(chunk)) > _MOST_BYTES:
            raise LabError(f"The http lab failed: {url} sent more than {_MOST_BYTES >> 20} MiB.")
        yield chunk


def _check(options: HttpOptions) -> None:
    """The spec is stored, so it is refused if it has a secret in it. The messages do not repeat the values."""
    if not re.fullmatch(r"https?://(\[[\w:.]+\]|[\w.-]+)(:\d{1,5})?(/[^\s?#]*)?", options.url):
        raise InputError(
            'campaign.toml, lab.url: expected an address like "https://robot.example/api", with no password or '
            "query. Put a token in the environment, and name the variable in `token_env`."
        )
    if options.token_env is None:
        return
    check_variable_name("token", options.token_env)
    parts = urlsplit(options.url)
    if parts.scheme == "http" and parts.hostname not in LOOPBACK and not options.token_over_http:
        raise InputError(
            "campaign.toml, lab.url: the token would cross the network unencrypted. "
            "Use https, or on a network that you trust set `token_over_http = true`."
        )
