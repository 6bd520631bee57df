"""Reading campaign.toml, and saying how two versions of it differ."""

import json
import tomllib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from loopdesign.domain.errors import InputError, refusal, suggestion
from loopdesign.domain.spec import Spec

SPEC_FILE = "campaign.toml"
SectionT = TypeVar("SectionT", bound=BaseModel)


def read_spec_text(folder: Path) -> str:
    path = folder / SPEC_FILE
    try:
        return path.read_text(encoding="utf-8-sig")
    except (FileNotFoundError, NotADirectoryError):
        raise InputError(f"{path} does not exist. `loopdesign init {folder}` writes one.") from None
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None


def parse_spec(text: str) -> Spec:
    try:
        return validate(Spec, tomllib.loads(text))
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{SPEC_FILE} is not valid TOML: {error}.") from None


def validate(section: type[SectionT], data: Mapping[str, Any], under: str = "") -> SectionT:
    """Build a section, or refuse with each faulty key, what was found and the fix."""
    try:
        return section.model_validate(data)
    except ValidationError as error:
        problems: dict[str, str] = {}
        for fault in error.errors():
            key = ".".join(filter(None, [under, _key(fault["loc"], data, fault["type"] == "missing")]))
            # A value that may take several forms fails once for each: the first says enough.
            problems.setdefault(key, _explain(fault, section))
        lines = [f"{SPEC_FILE}, {key}: {text}" if key else f"{SPEC_FILE}, {text}" for key, text in problems.items()]
        raise refusal([line if line.endswith((".", "?")) else line + "." for line in lines]) from None


def _key(location: tuple[int | str, ...], data: Any, missing: bool) -> str:
    """The user's own path to a fault, without the labels that pydantic adds for unions."""
    key = ""
    for part in location:
        if isinstance(data, Mapping) and part in data:
            key, data = f"{key}.{part}", data[part]
        elif isinstance(data, list) and isinstance(part, int) and part < len(data):
            key, data = f"{key}[{part + 1}]", data[part]
        elif missing and part == location[-1] and isinstance(part, str):
            key = f"{key}.{part}"
    return key.lstrip(".")


def _explain(fault: Mapping[str, Any], section: type[BaseModel]) -> str:
    found = _shown(fault["input"])
    match fault["type"]:
        case "extra_forbidden":
            *parents, key = fault["loc"]
            return f"unknown key. {_key_hint(key, parents, section.model_json_schema())}"
        case "missing" if isinstance(fault["loc"][-1], int):
            return f"found {found}, expected two values"
        case "missing":
            return "missing. Add it"
        case "value_error":
            return str(fault["ctx"]["error"])
        case "union_tag_invalid" | "union_tag_not_found":
            tag = _shown(fault["input"].get("type")) if "type" in fault["input"] else "none"
            return f'found {tag} as `type`, expected "number", "category", "composition" or "molecule"'
        case "tuple_type" | "list_type":
            return f"found {found}, expected a list in [square brackets], or a [[double-bracket]] section"
        case "model_type" | "dict_type" | "model_attributes_type":
            return f"found {found}, expected a [section] of keys"
    return f"found {found}. " + str(fault["msg"]).replace("Input should", "It should")


def _key_hint(key: str, parents: list[int | str], root: dict[str, Any]) -> str:
    def section_of(node: dict[str, Any]) -> dict[str, Any]:
        node = node.get("anyOf", [node])[0]
        return dict(root["$defs"][node["$ref"].rpartition("/")[2]]) if "$ref" in node else node

    node = root
    for part in parents:
        if "discriminator" in node:
            node = {"$ref": node["discriminator"]["mapping"][part]}
        else:
            node = node.get("properties", {}).get(part) or node.get("items") or node["additionalProperties"]
        node = section_of(node)
    known = node.get("properties", {})
    if parents and key in root["properties"]:
        return "It belongs at the top of the file, above the first [section]."
    return suggestion(key, known) if known else "Remove it."


def _shown(value: Any) -> str:
    text = json.dumps(value, ensure_ascii=False, default=str)
    return text if len(text) <= 80 else text[:77] + "..."


def describe_changes(old_text: str, new_text: str) -> list[str]:
    return list(_changes("", tomllib.loads(old_text), tomllib.loads(new_text)))


def _changes(key: str, old: Any, new: Any) -> Iterator[str]:
    if old == new:
        return
    if isinstance(old, dict) and isinstance(new, dict):
        for name in {**old, **new}:
            yield from _changes(f"{key}.{name}".lstrip("."), old.get(name), new.get(name))
    elif old is None:
        yield f"{key}: added, {_shown(new)}"
    elif new is None:
        yield f"{key}: removed"
    elif isinstance(old, list) and isinstance(new, list) and len(old) != len(new):
        yield from (f"{key}: added {_shown(item)}" for item in new if item not in old)
        yield from (f"{key}: removed {_shown(item)}" for item in old if item not in new)
    else:
        yield f"{key}: {_shown(old)} is now {_shown(new)}"
