"""What calamine does not tell of a workbook: its unpacked size, its percentages, and formulas without a value."""

import io
import re
import zipfile
from functools import reduce
from xml.etree import ElementTree

from loopdesign.tables import limits
from loopdesign.tables.cells import unmistakable

UNCOMPUTED = "\ue000"
"""Starts the text that stands in for a formula without a value. It is from Unicode's private range."""
_BUILT_IN_PERCENT = ("9", "10")
_CELL = rb"<(?P<prefix>(?:\w+:)?)c(?P<attributes>(?: [^>]*)?)(?<!/)>"
_FORMULA = rb"\s*(?:<(?P=prefix)f\b[^>]*?(?:/>|>(?P<formula>[^<]*)</(?P=prefix)f>))"
_NO_VALUE = rb"\s*(?:<(?:\w+:)?v ?/>|<(?:\w+:)?v></(?:\w+:)?v>)?\s*(?=</(?:\w+:)?c>)"
_VALUE = rb"\s*<(?P=prefix)v>(?P<value>[^<]+)</(?P=prefix)v>"


def unpacked(name: str, content: bytes) -> bytes:
    """The workbook without compression, so that nothing can unpack to more than was checked here."""
    result = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(content)) as archive, zipfile.ZipFile(result, "w") as plain:
        limits.refuse_bytes(name, sum(member.file_size for member in archive.infolist()))
        parts = {member.filename: archive.open(member).read(member.file_size) for member in archive.infolist()}
        percent = [style for path in parts if path.endswith("/styles.xml") for style in _percent_styles(parts[path])]
        shared = b"".join(parts[path] for path in parts if path.lower().endswith("/sharedstrings.xml"))
        for path in list(parts):
            if b"sheetData" in (xml := parts.pop(path)):
                _refuse_far_cells(name, xml)
                _refuse_repeated_text(name, xml, shared)
                xml = _with_formulas_shown(_with_percentages_shown(xml, percent))
            plain.writestr(path, xml)
    return result.getvalue()


def _refuse_far_cells(name: str, xml: bytes) -> None:
    """calamine sets aside room for the whole rectangle around the filled cells."""

    def filled(reference: bytes) -> set[bytes]:
        return set(re.findall(rb" r=[\"']%s[\"'][^>/]*>(?!</)" % reference, xml))

    # Only what could pass a limit is looked for, which in a usual sheet is nothing.
    letters = max(filled(rb"([A-Z]{2,})\d+"), key=lambda found: (len(found), found), default=b"Z")
    columns = reduce(lambda number, letter: 26 * number + letter - ord("@"), letters[:9], 0)
    if re.search(rb"c(?:>| [st]=[^r>]*>)<(?:\w+:)?[vfi]", xml[:100_000]):
        # Cells need not say where they are.
        columns = max(columns, *(len(re.findall(rb"<(?:\w+:)?c\b", row)) for row in xml.split(b"row>")))
    digits = len(str(min(limits.MAX_ROWS, limits.MAX_CELLS // columns)))
    limits.refuse_shape(name, max(map(int, filled(rb"[A-Z]*(\d{%d,})" % digits)), default=1), columns)


def _refuse_repeated_text(name: str, xml: bytes, shared: bytes) -> None:
    """A text is stored once, but read once for each cell that has it."""
    sizes = dict(enumerate(map(len, re.split(rb"</(?:\w+:)?si>|<(?:\w+:)?si ?/>", shared))))
    if max(sizes.values()) * xml.count(b" t=") > limits.MAX_BYTES:
        used = re.findall(rb" t=[\"']s[\"'][^>]*>\s*<(?:\w+:)?v>(\d+)", xml)
        limits.refuse_bytes(name, sum(sizes.get(int(index), 0) for index in used))


def _percent_styles(xml: bytes) -> list[bytes]:
    styles = ElementTree.fromstring(xml)
    formats = dict.fromkeys(_BUILT_IN_PERCENT, "%")
    formats |= {each.attrib["numFmtId"]: each.get("formatCode", "") for each in styles.iterfind("{*}numFmts/*")}
    # A sign that is quoted or escaped is only printed, and does not multiply by 100.
    return [
        b"%d" % index
        for index, style in enumerate(styles.iterfind("{*}cellXfs/*"))
        if "%" in re.sub(r'"[^"]*"|[\\_*].|\[[^]]*]', "", formats.get(style.get("numFmtId", ""), ""))
    ]


def _with_percentages_shown(xml: bytes, styles: list[bytes]) -> bytes:
    """A cell typed as 45% holds 0.45; its author means 45."""

    def shown(cell: re.Match[bytes]) -> bytes:
        percent = float(cell["value"]) * 100
        return _as_text(cell, unmistakable(f"{percent:.12g}").encode() + b"%")

    if not styles:
        return xml
    styled = rb"<(?=(?:\w+:)?c [^>]*?\bs=[\"'](?:%s)[\"'])(?![^>]* t=[\"'][^n])" % b"|".join(styles)
    return re.sub(styled + _CELL[1:] + _FORMULA + b"?" + _VALUE, shown, xml)


def _with_formulas_shown(xml: bytes) -> bytes:
    """A script that writes a formula stores no value for it, which would pass for an empty cell."""

    def shown(cell: re.Match[bytes]) -> bytes:
        # A formula that gave "" has the type of text.
        gave_nothing = re.search(rb" t=[\"'][^n]", cell["attributes"])
        return cell[0] if gave_nothing else _as_text(cell, f"{UNCOMPUTED}=".encode() + (cell["formula"] or b""))

    has_formulas = any(sign in xml for sign in (b"</f>", b":f>", b"<f ", b":f "))
    return re.sub(_CELL + _FORMULA + _NO_VALUE, shown, xml) if has_formulas else xml


def _as_text(cell: re.Match[bytes], text: bytes) -> bytes:
    attributes = re.sub(rb" t=[\"']n[\"']", b"", cell["attributes"])
    return b'<%sc%s t="str"><%sv>%s</%sv>' % (cell["prefix"], attributes, cell["prefix"], text, cell["prefix"])
