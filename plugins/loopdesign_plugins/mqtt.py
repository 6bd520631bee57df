"""A robot behind an MQTT broker.

A broker's acknowledgement does not mean that the robot has a message, and QoS 1 may deliver one twice. So every
request goes out once, at QoS 0 and never retained, and only the robot's own reply counts.
docs/labs/mqtt.md has the messages.
"""

import hashlib
import json
import logging
import os
import uuid
from collections.abc import Iterable, Mapping, Sequence
from queue import Empty, SimpleQueue
from typing import Any, Self, TypeVar

from paho.mqtt.client import Client, MQTTMessage
from paho.mqtt.enums import CallbackAPIVersion
from paho.mqtt.reasoncodes import ReasonCode
from pydantic import BaseModel, Field, StrictBool, ValidationError, model_validator

from loopdesign.lab import Delivery, Handover, InputError, Lab, LabError, NotSent, Presence, Receipt, Setting
from loopdesign_plugins.endpoint import LOOPBACK, Endpoint, check_variable_name

log = logging.getLogger("loopdesign.lab")


class MqttOptions(Endpoint):
    port: int = Field(default=8883, ge=1, le=65535)
    topic: str = Field(pattern=r"^[^$#+\x00][^#+\x00]{0,999}$", description="a topic without wildcards")
    username: str | None = None
    password_env: str | None = None

    @model_validator(mode="after")
    def _check_login(self) -> Self:
        if self.password_env and not self.username:
            raise ValueError("found `password_env` without `username`. Add it")
        if self.password_env and not self.tls and self.host not in LOOPBACK:
            raise ValueError("with tls = false the password would cross the network as plain text. Use TLS")
        return self


class Reply(BaseModel):
    request: str


class RunReply(Reply):
    accepted: StrictBool
    reason: str = "the robot gave no reason"


class LookUpReply(Reply):
    state: Presence


class CollectReply(Reply):
    results: list[dict[str, Any]]
    unknown: list[str]


class CancelReply(Reply):
    cancelled: StrictBool


ReplyT = TypeVar("ReplyT", bound=Reply)


class Connection:
    """One connection to the broker, with one request open at a time. It never reconnects or resends by itself."""

    def __init__(self, setting: Setting, options: MqttOptions, timeout: float | None) -> None:
        self.options, self.timeout, self.campaign = options, timeout, setting.spec.name
        self._events: SimpleQueue[Any] = SimpleQueue()
        self._request: str | None = None
        # A broker drops the old connection of a client that comes back. With a lasting name, then, a `run` still on
        # its way from a killed process cannot arrive after the `look_up` that asks about it.
        name = "loopdesign" + hashlib.sha256(repr((options.topic, self.campaign)).encode()).hexdigest()[:13]
        self.client = client = Client(CallbackAPIVersion.VERSION2, name, reconnect_on_failure=False)
        if options.tls:
            authority, certificate, key = (str(path) if path else None for path in options.tls_files(setting.folder))
            client.tls_set(authority, certificate, key)
        if options.password_env and options.password_env not in os.environ:
            raise InputError("campaign.toml, lab.password_env: the environment has no such variable. Set it.")
        client.username_pw_set(options.username, os.environ[options.password_env] if options.password_env else None)
        client.on_connect = lambda client, data, flags, reason, properties: self._answered("connection", reason)
        client.on_subscribe = lambda client, data, id, reasons, properties: self._answered("subscription", reasons[0])
        client.on_disconnect = lambda *_: self._events.put(LabError(f"The connection to {options.address} dropped."))
        client.on_message = lambda client, data, message: self._received(message)

    def open(self) -> None:
        silence = f"The broker at {self.options.address} does not answer"
        try:
            self.client.connect(self.options.host, self.options.port)
        except OSError as error:
            raise LabError(f"The broker at {self.options.address} cannot be reached: {error}") from error
        self.client.loop_start()
        self._wait(silence)
        self.client.subscribe(f"{self.options.topic}/replies")
        self._wait(silence)

    def close(self) -> None:
        self.client.disconnect()
        self.client.loop_stop()

    def ask(self, action: str, kind: type[ReplyT], **fields: Any) -> ReplyT:
        self._request = request = uuid.uuid4().hex
        message = {"request": request, "campaign": self.campaign, "action": action, **fields}
        self.client.publish(f"{self.options.topic}/requests", json.dumps(message), qos=0, retain=False)
        try:
            return kind.model_validate(self._wait(f'The robot did not answer "{action}" on {self.options.topic}'))
        except ValidationError as error:
            faults = "; ".join(f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}" for fault in error.errors()[:3])
            raise LabError(f'The robot\'s reply to "{action}" cannot be read. {faults}.') from None

    def _wait(self, silence: str) -> Any:
        try:
            event = self._events.get(timeout=self.timeout)
        except Empty:
            raise LabError(f"{silence} within {self.timeout:g} s.") from None
        if isinstance(event, LabError):
            raise event
        return event

    def _answered(self, what: str, reason: ReasonCode) -> None:
        refusal = LabError(f"The broker at {self.options.address} refused the {what}: {reason}.")
        self._events.put(refusal if reason.is_failure else None)

    def _received(self, message: MQTTMessage) -> None:
        try:
            reply = json.loads(message.payload)
        except (ValueError, RecursionError):
            log.warning("A message on %s is not whole JSON, and is ignored.", message.topic)
            return
        # Others are late, sent twice, or for another campaign.
        if self._request and isinstance(reply, dict) and reply.get("request") == self._request:
            self._request = None
            self._events.put(reply)


class MqttLab(Lab[MqttOptions]):
    Options = MqttOptions
    one_at_a_time = True
    timeout = 30
    _connection: Connection | None = None

    def __init__(self, setting: Setting, options: MqttOptions) -> None:
        super().__init__(setting, options)
        check_variable_name("password", options.password_env)

    def connect(self) -> None:
        if self._connection and self._connection.client.is_connected():
            return
        self.close()
        self._connection = Connection(self.setting, self.options, self.timeout)
        self._connection.open()
        self._ask("ping", Reply)

    def close(self) -> None:
        if connection := self._connection:
            self._connection = None
            connection.close()

    def _ask(self, action: str, kind: type[ReplyT], **fields: Any) -> ReplyT:
        if not (self._connection and self._connection.client.is_connected()):
            raise NotSent(f"There is no connection to the broker at {self.options.address}.")
        return self._connection.ask(action, kind, **fields)

    def submit(self, handover: Handover) -> Receipt:
        (job,) = handover.jobs
        reply = self._ask("run", RunReply, id=job.id, parameters=job.parameters, position=job.position)
        if not reply.accepted:
            raise NotSent(reply.reason)
        return Receipt(self.options.topic)

    def look_up(self, handover: Handover) -> Presence:
        return self._ask("look_up", LookUpReply, id=handover.jobs[0].id).state

    def collect(self, awaited: Mapping[str, str]) -> Iterable[Delivery]:
        reply = self._ask("collect", CollectReply, awaited=list(awaited))
        name = f"{self.options.topic}/replies"
        # One by one, so that a row that cannot be read does not spoil the rest.
        yield from (Delivery(name, [row]) for row in reply.results)
        if lost := {id: "the robot no longer knows of it" for id in reply.unknown if id in awaited}:
            yield Delivery(name, lost=lost)

    def acknowledge(self, delivery: Delivery, problems: Sequence[str]) -> None:
        if isinstance(delivery.content, list):
            self._ask("acknowledge", Reply, result=delivery.content[0], problems=list(problems))

    def cancel(self, id: str, reference: str) -> bool:
        return self._ask("cancel", CancelReply, id=id).cancelled
