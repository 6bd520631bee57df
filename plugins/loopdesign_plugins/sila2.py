"""An instrument with a SiLA 2 server: one execution of one of its commands for each experiment."""

import asyncio
import re
from collections.abc import Coroutine, Iterable, Mapping, Sequence
from typing import Any, TypeVar

from pydantic import Field
from sila import client as sila

from loopdesign.lab import (
    Delivery,
    Handover,
    InputError,
    Job,
    Lab,
    LabError,
    NotSent,
    Receipt,
    Result,
    Setting,
    suggestion,
)
from loopdesign_plugins.amounts import amounts_of
from loopdesign_plugins.endpoint import Endpoint

T = TypeVar("T")
_NEVER_BEGUN = (sila.CommandExecutionNotAccepted, sila.ValidationError, sila.InvalidMetadata)
_ENDED_IN_ERROR = (sila.DefinedExecutionError, sila.UndefinedExecutionError)
_EXECUTION_ID = re.compile(r"\w{8}(-\w{4}){3}-\w{12}")


class SilaOptions(Endpoint):
    port: int = Field(default=50052, ge=1, le=65535)
    feature: str
    command: str
    send: dict[str, str]
    constants: dict[str, Any] = Field(default_factory=dict)
    receive: dict[str, str] = Field(min_length=1)
    cannot_make: list[str] = Field(default_factory=list)


def _require(key: str, names: Iterable[str], known: Iterable[str]) -> None:
    choices = list(known)
    for name in names:
        if name not in choices:
            raise InputError(f'campaign.toml, lab.{key}: found "{name}". {suggestion(name, choices)}')


def _typed(value: Any, data_type: Any) -> Any:
    """A lab value as the parameter's SiLA type takes it. What does not fit is left for the client to refuse."""
    while issubclass(data_type, sila.Constrained | sila.Custom):
        data_type = data_type.data_type
    if issubclass(data_type, sila.Integer) and isinstance(value, float) and value.is_integer():
        return int(value)
    if issubclass(data_type, sila.List) and isinstance(value, dict):
        return [_typed(pair, data_type.data_type) for pair in value.items()]
    if issubclass(data_type, sila.Structure) and isinstance(value, tuple) and len(data_type.elements) == len(value):
        fields = zip(data_type.elements.items(), value, strict=True)
        return {name: _typed(part, element.data_type) for (name, element), part in fields}
    return value


class SilaLab(Lab[SilaOptions]):
    """SiLA has no way to ask for an execution but by the id in its confirmation, so `look_up` stays UNKNOWN."""

    Options = SilaOptions
    one_at_a_time = True
    capacity = 1  # A server may run at once whatever it is sent.
    timeout = 30
    _loop: asyncio.Runner | None = None

    def __init__(self, setting: Setting, options: SilaOptions) -> None:
        super().__init__(setting, options)
        spec, sent = setting.spec, options.send.values()
        self._amounts = amounts_of(spec)
        self._taken: set[str] = set()
        _require("send", sent, ["id", "position", *{**spec.parameters, **self._amounts}])
        _require("receive", options.receive, [*spec.results, *spec.parameters, "notes"])
        for name, parameter in spec.parameters.items():
            parts = [key for key, amount in self._amounts.items() if amount.parameter == name] or [name]
            lacking = [part for part in parts if part not in sent]
            if lacking and name not in sent and getattr(parameter, "fixed", None) is None:
                raise InputError(f"campaign.toml, lab.send: the instrument would never be told {lacking[0]}. Add it.")
        if both := options.send.keys() & options.constants.keys():
            raise InputError(f"campaign.toml, lab.constants: {min(both)} is in `send` too. Keep one.")

    def _wait(self, call: Coroutine[Any, Any, T]) -> T:
        assert self._loop, "connect() comes first"
        return self._loop.run(call)

    def connect(self) -> None:
        if self._loop:
            return
        options = self.options
        files = options.tls_files(self.setting.folder)
        authority, certificate, key = (path.read_bytes() if path else None for path in files)
        host = f"[{options.host}]" if ":" in options.host else options.host
        milliseconds = self.timeout and self.timeout * 1000
        config = sila.ClientConfig(
            host, options.port, options.tls, authority, certificate, key, default_timeout=milliseconds
        )
        self._client, self._loop = sila.Client(config), asyncio.Runner()
        try:
            self._wait(self._client.open())
        except sila.SiLAConnectionError as error:
            raise LabError(
                f"The SiLA server at {options.address} cannot be reached: {error} Check that it runs, "
                "and that `tls` and `ca_file` fit it."
            ) from error
        self._command = self._find_command()

    def _find_command(self) -> Any:
        """Refuse a spec that does not fit the server's own description of the command."""
        options = self.options
        try:
            commands = self._client.feature(options.feature).feature.commands
        except (AttributeError, ValueError) as error:
            raise InputError(f"campaign.toml, lab.feature: {error}") from error
        _require("command", [options.command], commands)
        command = commands[options.command]
        _require("send", options.send, command.parameters)
        _require("constants", options.constants, command.parameters)
        _require("receive", options.receive.values(), command.responses)
        _require("cannot_make", options.cannot_make, command.errors)
        if lacking := [name for name in command.parameters if name not in options.send | options.constants]:
            raise InputError(f"campaign.toml, lab.send: {options.command} needs {lacking[0]}. Add it, or a constant.")
        return command

    def close(self) -> None:
        if loop := self._loop:
            self._loop = None
            with loop:
                loop.run(self._client.close())

    def submit(self, handover: Handover) -> Receipt:
        (job,) = handover.jobs
        try:
            # gRPC reports a server that was already gone just like one that went away with the command.
            self._wait(self._client.get_server_uuid())
        except sila.SiLAError as error:
            raise NotSent(f"The SiLA server at {self.options.address} cannot be reached: {error}") from error
        try:
            answer = self._wait(self._command.execute(self._parameters(job)))
        except _NEVER_BEGUN as error:
            parameter = getattr(error, "parameter", "").rpartition("/")[2]
            raise NotSent(f"{parameter or self.options.command} was refused: {error}") from error
        except _ENDED_IN_ERROR as error:
            return Receipt("ended", [self._failure(job.id, error)])
        if not self._command.observable:
            return Receipt("ended", [self._result(job.id, answer)])
        self._client.remove_command_execution(answer)
        return Receipt(answer.command_execution_uuid)

    def _parameters(self, job: Job) -> dict[str, Any]:
        amounts = {name: amount.of(job.parameters) for name, amount in self._amounts.items()}
        values = {"id": job.id, "position": job.position or "", **amounts, **job.parameters}
        given = {name: values[source] for name, source in self.options.send.items()} | self.options.constants
        return {name: _typed(value, self._command.parameters[name].data_type) for name, value in given.items()}

    def collect(self, awaited: Mapping[str, str]) -> Iterable[Delivery]:
        has_the_last_word = self.setting.spec.results.keys() <= self.options.receive.keys()
        for id, reference in awaited.items():
            name = f"{self.options.command} {reference}"
            if name in self._taken or not _EXECUTION_ID.fullmatch(reference):
                continue  # It is awaited for results that come some other way.
            try:
                lost = {id: "the command ended without all of its results"} if has_the_last_word else {}
                yield Delivery(name, [self._result(id, self._wait(self._responses(reference)))], lost=lost)
            except sila.CommandExecutionNotFinished:
                continue
            except sila.InvalidCommandExecutionUUID:
                yield Delivery(name, lost={id: "the instrument has restarted, or its result has expired"})
            except (sila.DecodeError, sila.ConversionError) as error:
                yield Delivery(name, lost={id: f"the instrument's answer cannot be read: {error}"})
            except _ENDED_IN_ERROR as error:
                yield Delivery(name, [self._failure(id, error)])

    def acknowledge(self, delivery: Delivery, problems: Sequence[str]) -> None:
        self._taken.add(delivery.name)

    async def _responses(self, reference: str) -> Mapping[str, Any]:
        execution = sila.CommandExecution(self._command, reference)
        execution.cancel()  # Ends only the client's subscription to its progress.
        return await execution.get_responses()

    def _result(self, id: str, responses: Mapping[str, Any]) -> Result:
        return {"id": id, **{name: responses[response] for name, response in self.options.receive.items()}}

    def _failure(self, id: str, error: sila.SiLAError) -> Result:
        kind = getattr(error, "identifier", "undefined error")
        status = "failed" if kind in self.options.cannot_make else "equipment"
        return {"id": id, "status": status, "notes": f"{kind}: {error}"}
