"""Finding the lab that a spec names."""

import sys
from functools import cache
from importlib.metadata import EntryPoint, entry_points
from typing import Any

from loopdesign.domain.errors import InputError, LabError, suggestion
from loopdesign.domain.spec_file import SPEC_FILE, validate
from loopdesign.lab.base import Lab, Setting

ENTRY_POINTS = "loopdesign.labs"


@cache
def _entry_point(name: str, search_path: tuple[str, ...]) -> EntryPoint:
    """Looking reads every installed package's metadata, so it is done once. A miss is not remembered."""
    installed = entry_points(group=ENTRY_POINTS)
    if name not in installed.names:
        hint = suggestion(name, sorted(installed.names))
        raise InputError(f'{SPEC_FILE}, lab.plugin: found "{name}", which is not installed. {hint}')
    return installed[name]


def lab_class(name: str) -> type[Lab[Any]]:
    point = _entry_point(name, tuple(sys.path))
    try:
        found = point.load()
    except Exception as error:
        package = point.dist
        extras = package.metadata.get_all("Provides-Extra", []) if package else []
        hint = f'. Install its package with the extra "{name}".' * (isinstance(error, ImportError) and name in extras)
        raise LabError(f"The {name} lab cannot be loaded: {type(error).__name__}: {error}{hint}") from error
    if not (isinstance(found, type) and issubclass(found, Lab)):
        raise LabError(f"The {name} lab cannot be loaded: {point.value} is not a loopdesign.lab.Lab.")
    return found


def installed_labs() -> list[dict[str, str]]:
    """Each one's name, package, and what it is or why it cannot be loaded."""
    labs = []
    for point in sorted(entry_points(group=ENTRY_POINTS), key=lambda point: point.name):
        try:
            about = (sys.modules[lab_class(point.name).__module__].__doc__ or "").strip().partition("\n")[0]
        except LabError as error:
            about = str(error)
        package = f"{point.dist.name} {point.dist.version}" if point.dist else ""
        labs.append({"name": point.name, "package": package, "about": about})
    return labs


def open_lab(setting: Setting) -> Lab[Any]:
    plugin = lab_class(setting.spec.lab.plugin)
    return plugin(setting, validate(plugin.Options, setting.spec.lab.model_extra or {}, under="lab"))
