"""Reading campaign.toml, and saying how two versions of it differ."""

import re
import tomllib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from loopdesign.domain.errors import InputError, refusal, sentence
from loopdesign.domain.spec import Spec
from loopdesign.domain.spec_faults import booleans_as_numbers, explain_faults, explain_syntax, shown

SPEC_FILE = "campaign.toml"
# A password may hold quotes and spaces. After a port, though, an @ further on belongs to a comment.
_PASSWORD = re.compile(
    r"postgres[\w+]*://([^\s:/@]*:\S*@|[^\s:/@\[]*:(?!\d+[/?\"']).*@|[^\s\"']*password=)", re.IGNORECASE
)
CACHE = Path(".loopdesign", "cache")
SectionT = TypeVar("SectionT", bound=BaseModel)


def read_spec_text(folder: Path) -> str:
    path = folder / SPEC_FILE
    try:
        return path.read_text(encoding="utf-8-sig")
    except (FileNotFoundError, NotADirectoryError):
        if folder.is_file():
            raise InputError(f"{folder} is a file. Name the campaign's folder, which holds {SPEC_FILE}.") from None
        fix = f"`loopdesign init {folder}` writes one."
        if around := next((each for each in folder.resolve().parents if (each / SPEC_FILE).is_file()), None):
            fix = f"Name the campaign's folder, {around}, or start another with `loopdesign init`."
        raise InputError(f"{path} does not exist. {fix}") from None
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from None


def parse_spec(text: str) -> Spec:
    return validate(Spec, parse_toml(text))


def parse_toml(text: str) -> dict[str, Any]:
    # Comments count too: the whole text is stored, and messages quote its lines.
    if _PASSWORD.search(text):
        raise InputError(
            f"A database address in {SPEC_FILE} must not hold a password, since the spec is recorded and shared. "
            "Take it out, and put it in the variable PGPASSWORD or in ~/.pgpass."
        )
    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{SPEC_FILE} is not valid TOML: {explain_syntax(text, str(error))}") from None


def validate(section: type[SectionT], data: Mapping[str, Any], under: str = "") -> SectionT:
    """Build a section, or refuse with each faulty key, what was found and the fix."""
    try:
        built = section.model_validate(data)
    except ValidationError as error:
        problems = explain_faults(error.errors(), section, data)
    else:
        if not (problems := dict(booleans_as_numbers(data, built.model_dump(by_alias=True)))):
            return built
    keyed = {".".join(filter(None, [under, key])): why for key, why in problems.items()}
    raise refusal(
        [sentence(f"{SPEC_FILE}, {key}: {why}" if key else f"{SPEC_FILE}, {why}") for key, why in keyed.items()]
    )


def describe_changes(old_text: str, new_text: str) -> list[str]:
    return list(_changes("", tomllib.loads(old_text), tomllib.loads(new_text)))


def _changes(key: str, old: Any, new: Any) -> Iterator[str]:
    if old == new:
        return
    if isinstance(old, dict) and isinstance(new, dict):
        for name, entry in new.items():
            former = str(entry.get("formerly")) if isinstance(entry, dict) else None
            if isinstance(old.get(former), dict) and former not in new and name not in old:
                yield f"{key}.{former}: renamed to {name}"
                old = {name if each == former else each: value for each, value in old.items()}
                old[name] = {**old[name], "formerly": former}
        for name in {**old, **new}:
            yield from _changes(f"{key}.{name}".lstrip("."), old.get(name), new.get(name))
    elif old is None:
        yield f"{key}: added, {shown(new)}"
    elif new is None:
        yield f"{key}: removed"
    elif _are_lists_of(dict, old, new) and len(old) == len(new):
        for number, pair in enumerate(zip(old, new, strict=True), start=1):
            yield from _changes(f"{key}[{number}]", *pair)
    elif _are_lists_of(str, old, new) or (_are_lists_of(object, old, new) and len(old) != len(new)):
        added = [f"{key}: added {shown(item)}" for item in new if item not in old]
        removed = [f"{key}: removed {shown(item)}" for item in old if item not in new]
        yield from added + removed or [f"{key}: reordered"]
    else:
        yield f"{key}: {shown(old)} is now {shown(new)}"


def _are_lists_of(kind: type, *values: Any) -> bool:
    return all(isinstance(value, list) and all(isinstance(item, kind) for item in value) for value in values)
