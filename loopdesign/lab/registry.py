"""Finding the lab that a spec names."""

from importlib.metadata import entry_points
from typing import Any

from loopdesign.domain.errors import InputError, LabError, suggestion
from loopdesign.domain.spec_file import SPEC_FILE, validate
from loopdesign.lab.base import Lab, Setting

ENTRY_POINTS = "loopdesign.labs"


def lab_class(name: str) -> type[Lab[Any]]:
    installed = entry_points(group=ENTRY_POINTS)
    if name not in installed.names:
        hint = suggestion(name, sorted(installed.names))
        raise InputError(f'{SPEC_FILE}, lab.plugin: found "{name}", which is not installed. {hint}')
    try:
        found = installed[name].load()
    except Exception as error:
        raise LabError(f"The {name} lab cannot be loaded: {type(error).__name__}: {error}") from error
    if not (isinstance(found, type) and issubclass(found, Lab)):
        raise LabError(f"The {name} lab cannot be loaded: {installed[name].value} is not a loopdesign.lab.Lab.")
    return found


def open_lab(setting: Setting) -> Lab[Any]:
    plugin = lab_class(setting.spec.lab.plugin)
    return plugin(setting, validate(plugin.Options, setting.spec.lab.model_extra or {}, under="lab"))
