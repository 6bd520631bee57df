"""The numbers in a recipe, under the names that rules use: `temperature`, `catalyst.Ni`."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from loopdesign.lab import Number, Spec


class Amount(NamedTuple):
    parameter: str
    component: str | None = None

    def __str__(self) -> str:
        return ".".join(filter(None, self))

    def of(self, recipe: Mapping[str, Any]) -> float:
        value = recipe[self.parameter]
        return float(value.get(self.component, 0) if self.component else value)


def amounts_of(spec: Spec) -> dict[str, Amount]:
    numbers = [Amount(name) for name, parameter in spec.parameters.items() if isinstance(parameter, Number)]
    components = [Amount(name, component) for name, each in spec.compositions.items() for component in each.components]
    return {str(amount): amount for amount in [*numbers, *components]}
