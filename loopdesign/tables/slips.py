"""Telling a misspelt name from a new one. Most near names are other chemicals: TiO2 and SiO2, hexane and hexene."""

import re


def is_slip(found: str, name: str) -> bool:
    """Whether `found` is `name` with a zero for an O, another hyphen or space, or a letter doubled, swapped or lost."""
    found, name = _plain(found), _plain(name)
    places = [at for at in range(len(name)) if name[at].isalpha()]
    # Fe(III) is no slip for Fe(II), nor DEC for DCE, nor ethanol for methanol.
    doubled = [name[: at + 1] + name[at:] for at in places if len(name) > 2 and name[at] != "i"]
    swapped = [
        name[:at] + name[at + 1] + name[at] + name[at + 2 :] for at in places if len(name) > 3 and at + 1 in places
    ]
    lost = [name[:at] + name[at + 1 :] for at in places if at > 1 and len(places) > 6 and name[at - 1 : at + 1] != "ii"]
    return len(name) > 2 and (found.replace("0", "o") == name or found in (name, *doubled, *swapped, *lost))


def _plain(text: str) -> str:
    return re.sub(r"(?<=[a-z])[ _-](?=[a-z])", "", text.casefold())
