"""What tomllib and pydantic find wrong with a spec, in words that name the key and the fix."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, get_args, get_origin

from pydantic import BaseModel

from loopdesign.domain.errors import suggestion
from loopdesign.domain.spec import Spec

Fault = Mapping[str, Any]
Location = Sequence[int | str]

_TOML_HINTS = {
    "[“”„‘’]": 'Replace the curly quotes with straight ones (").',
    "[\u00a0\u200b\u202f\ufeff]": "It has an invisible or non-breaking space. Type the line again.",
    r'"[^"]*\\': "Write paths with / and put SMILES that have a backslash in 'single quotes'.",
    r"=\s*-?\d+,\d": "Write decimals with a point.",
    r"=\s*-?\.\d": "Write a zero before the point.",
    "[−–]\\d": "Write the minus sign as -.",
    r"=\s*(True|False|TRUE|FALSE)\b": "Write true and false in lower case.",
    r"=\s*-?[\d.]+\s*[^\d\s#.,\]}eE]": "Write the number alone, and its unit under `unit`.",
    r"=[\s\[]*[^\W\d]": 'Put text in "quotes".',
    r"^\s*\[+[^\]\"]*[^\w.\]\[\"-]": 'Put a name that has spaces or signs in quotes, as in [parameters."Temp (C)"].',
    r"^[^=\[]*:": "Write key = value.",
}
_EXPECTED = {
    "float": "a number",
    "finite": "a finite number",
    "int": "a whole number",
    "bool": "true or false",
    "string": 'text in "quotes"',
    "tuple": "two values in [square brackets]",
    "list": "a list in [square brackets]",
    "dict": "a [section] of keys",
    "model": "a [section] of keys",
}
_BOUNDS = {"gt": "more than", "ge": "at least", "lt": "less than", "le": "at most"}


def shown(value: Any) -> str:
    text = json.dumps(value, ensure_ascii=False, default=str)
    return text if len(text) <= 80 else text[:77] + "..."


def explain_syntax(text: str, message: str) -> str:
    """tomllib's message, with the line that it points at and the likely fix."""
    place = re.search(r"at line (\d+)", message)
    lines = text.split("\n")
    line = (lines[int(place[1]) - 1] if place else text.rstrip().rpartition("\n")[2]).strip(" \t\r")
    if re.match("Cannot (overwrite|declare)", message):
        hint = "It is there twice. Keep one."
    else:
        hint = next((hint for pattern, hint in _TOML_HINTS.items() if re.search(pattern, line[:200])), "")
    return f"{message}, in `{line[:200]}`. {hint}".strip()


def explain_faults(faults: Sequence[Fault], root: type[BaseModel], data: Mapping[str, Any]) -> dict[str, str]:
    """One explanation per faulty key."""
    by_key: dict[str, list[Fault]] = defaultdict(list)
    for fault in faults:
        by_key[_key(fault, data)].append(fault)
    # A value that may take several forms fails once for each. The form that it got furthest in is the one meant.
    return {
        key: _explain(found, root)
        for key, found in by_key.items()
        if not any(other.startswith((f"{key}.", f"{key}[")) for other in by_key)
    }


def booleans_as_numbers(given: Any, built: Any, key: str = "") -> Iterator[tuple[str, str]]:
    """pydantic reads true as 1, which would turn shared = true into blocks of one."""
    if isinstance(given, bool) and isinstance(built, int | float) and not isinstance(built, bool):
        yield key, f"found {shown(given)}, expected " + ('"batch" or ' * key.endswith(".shared")) + "a number"
    elif isinstance(given, Mapping) and isinstance(built, Mapping):
        for name, value in given.items():
            yield from booleans_as_numbers(value, built.get(name), f"{key}.{name}".lstrip("."))
    elif isinstance(given, list) and isinstance(built, list | tuple):
        for number, (value, result) in enumerate(zip(given, built, strict=False), start=1):
            yield from booleans_as_numbers(value, result, f"{key}[{number}]")


def _key(fault: Fault, data: Any) -> str:
    """The user's own path to a fault, without the labels that pydantic adds for unions."""
    key = ""
    for part in fault["loc"]:
        if isinstance(data, Mapping) and part in data:
            key, data = f"{key}.{part}", data[part]
        elif isinstance(data, list) and isinstance(part, int) and part < len(data):
            key, data = f"{key}[{part + 1}]", data[part]
        elif fault["type"] == "missing" and part == fault["loc"][-1] and isinstance(part, str):
            key = f"{key}.{part}"
    return key.lstrip(".")


def _explain(faults: Sequence[Fault], root: type[BaseModel]) -> str:
    fault = faults[0]
    value, location = fault["input"], fault["loc"]
    match fault["type"]:
        case "extra_forbidden":
            return f"unknown key. {_key_hint(str(location[-1]), _section_at(root, location[:-1]))}"
        case "missing" if isinstance(location[-1], str):
            return "missing. Add it"
        case "value_error":
            return str(fault["ctx"]["error"])
        case "union_tag_invalid" | "union_tag_not_found":
            tag = shown(value["type"]) if isinstance(value, Mapping) and "type" in value else "nothing"
            return f'found {tag} as `type`, expected "number", "category", "composition", "molecule" or "structure"'
        case "string_pattern_mismatch":
            field = _section_at(root, location[:-1]).model_fields.get(str(location[-1]))
            return f"found {shown(value)}, expected {(field and field.description) or fault['ctx']['pattern']}"
        case "list_type" if isinstance(value, Mapping) and len(faults) == 1:
            return f"found one [section], expected a list. Head it [[{location[-1]}]], with double brackets"
    return f"found {shown(value)}, expected {' or '.join(dict.fromkeys(map(_expected, faults)))}"


def _expected(fault: Fault) -> str:
    kind, context = fault["type"], fault.get("ctx", {})
    if kind == "literal_error":
        return str(context["expected"]).replace("'", '"')
    if kind == "missing" or context.get("field_type") == "Tuple":
        return _EXPECTED["tuple"]
    if kind == "string_too_short":
        return "some text"
    if kind in ("too_short", "too_long"):
        return f"at least {context['min_length']}" if kind == "too_short" else f"at most {context['max_length']}"
    for name, words in _BOUNDS.items():
        if name in context:
            return f"{words} {context[name]:g}"
    return _EXPECTED.get(kind.partition("_")[0], f"something else ({fault['msg']})")


def _keys(section: type[BaseModel]) -> dict[str, Any]:
    return {field.alias or name: field.annotation for name, field in section.model_fields.items()}


def _sections_in(annotation: Any) -> list[type[BaseModel]]:
    if get_origin(annotation) is None and isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return [annotation]
    return [section for inner in get_args(annotation) for section in _sections_in(inner)]


def _section_at(root: type[BaseModel], location: Location) -> type[BaseModel]:
    section, parts = root, iter(location)
    for part in parts:
        annotation = _keys(section).get(str(part))
        options = _sections_in(annotation) or [section]
        if get_origin(annotation) is dict:
            next(parts, None)
        tag = next(parts, None) if len(options) > 1 else None
        section = next((each for each in options if tag in get_args(_keys(each).get("type"))), options[0])
    return section


def _homes(key: str, section: type[BaseModel], path: str = "") -> Iterator[str]:
    """The headers of the sections that have this key."""
    for name, annotation in _keys(section).items():
        header = f"{path}{name}.NAME" if get_origin(annotation) is dict else f"{path}{name}"
        for inner in _sections_in(annotation):
            if key in _keys(inner):
                kind = "".join(f' with type = "{tag}"' for tag in get_args(_keys(inner).get("type")))
                yield (f"[[{header}]]" if get_origin(annotation) is list else f"[{header}]") + kind
            yield from _homes(key, inner, f"{header}.")


def _key_hint(key: str, section: type[BaseModel]) -> str:
    known = _keys(section)
    if key in _keys(Spec) and not _sections_in(_keys(Spec)[key]):
        return "It belongs at the top of the file, above the first [section]."
    hint = suggestion(key, known) if known else "Remove it."
    if homes := list(_homes(key, Spec)):
        return f"It belongs under {' or '.join(homes[:3])}. {hint.replace('Choose', 'Here, choose')}"
    return hint
