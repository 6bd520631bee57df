"""From one recipe to the volume of each stock in its well, and back to the amounts that those volumes make."""

from collections.abc import Mapping
from decimal import Decimal
from typing import Any, NamedTuple

from loopdesign.lab import CannotMake, Category, Composition, InputError, Molecule, Number, Spec, suggestion
from loopdesign_plugins.amounts import Amount, amounts_of
from loopdesign_plugins.liquid.options import LiquidOptions, Stock
from loopdesign_plugins.liquid.transfers import Portion, strokes


class Mixture(NamedTuple):
    portions: list[Portion]
    made: dict[str, Any]


class Mixer:
    def __init__(self, spec: Spec, options: LiquidOptions) -> None:
        self.spec, self.options = spec, options
        targets = {name: amount for name, amount in amounts_of(spec).items() if name not in spec.sweeps}
        for name, stock in options.stocks.items():
            self._check_stock(name, stock, targets)
        given = {stock.gives for stock in options.stocks.values()}
        self.mixed = {target.parameter for name, target in targets.items() if name in given}
        self.targets = [target for target in targets.values() if target.parameter in self.mixed]
        if lacking := [str(target) for target in self.targets if str(target) not in given]:
            raise InputError(f"campaign.toml, lab.stocks: none gives {', '.join(lacking)}. Add a stock for each.")
        if unused := [name for name in options.per_unit if name not in self.mixed]:
            raise InputError(f'campaign.toml, lab.per_unit: no stock gives "{unused[0]}". Check the name.')
        for target in self.targets:
            self._check_least_amount(target)

    def _check_stock(self, name: str, stock: Stock, targets: Mapping[str, Amount]) -> None:
        key = f"campaign.toml, lab.stocks.{name}"
        if stock.gives and stock.gives not in targets:
            raise InputError(f'{key}.gives: found "{stock.gives}". {suggestion(stock.gives, targets)}')
        if stock.dose and not strokes(self.options, stock.dose):
            raise InputError(f"{key}.dose: no pipette can move {stock.dose:f} µL in steps of `resolution`.")
        for parameter, value in stock.when.items():
            choice = self.spec.parameters.get(parameter)
            if not isinstance(choice, Category | Molecule):
                raise InputError(f'{key}.when: found "{parameter}", expected a category or molecule parameter.')
            if choice.values and value not in choice.values:
                raise InputError(f'{key}.when: found "{value}". {suggestion(value, choice.values)}')

    def _check_least_amount(self, target: Amount) -> None:
        """Refuse now what would otherwise fail a well whenever the spec's smallest amount is proposed."""
        match parameter := self.spec.parameters[target.parameter]:
            case Composition():
                least = max(parameter.least_amount(str(target.component)), parameter.step or 0)
            case Number(range=(low, _)):
                least = low or parameter.step or 0
            case Number():
                least = min(filter(None, parameter.listed or ()), default=0)
        volume = max(self._exact(target, least, s) for s in self.options.stocks.values() if s.gives == str(target))
        if least and self.options.rounded(volume) < self.options.least_volume:
            raise InputError(
                f"campaign.toml, lab.stocks: {target} = {least:g} takes {volume:.3g} µL, and the pipettes start at "
                f"{self.options.least_volume:f} µL. Add a weaker stock, or raise the smallest amount."
            )

    def _strength(self, target: Amount, stock: Stock) -> float:
        """The amount that a well of nothing but this stock would have."""
        return (stock.concentration or 0) / self.options.per_unit.get(target.parameter, 1)

    def _exact(self, target: Amount, amount: float, stock: Stock) -> float:
        return amount / self._strength(target, stock) * float(self.options.well_volume)

    def _applies(self, stock: Stock, recipe: Mapping[str, Any]) -> bool:
        return all(
            recipe[name] == getattr(self.spec.parameters[name], "names", {}).get(value, value)
            for name, value in stock.when.items()
        )

    def mix(self, recipe: Mapping[str, Any]) -> Mixture:
        """Raises CannotMake for a recipe that these stocks and pipettes cannot make."""
        stocks = {name: stock for name, stock in self.options.stocks.items() if self._applies(stock, recipe)}
        drawn = {target: self._draw(target, target.of(recipe), stocks) for target in self.targets if target.of(recipe)}
        portions = [*drawn.values(), *(Portion([name], s.dose) for name, s in stocks.items() if s.dose)]
        portions += self._fill(portions, [name for name, stock in stocks.items() if stock.fills])
        total = sum(portion.volume for portion in portions)
        amounts = {
            target: self._strength(target, stocks[portion.stocks[0]]) * float(portion.volume / total)
            for target, portion in drawn.items()
        }
        return Mixture(portions, {name: self._as_made(name, amounts) for name in self.mixed})

    def _draw(self, target: Amount, amount: float, stocks: Mapping[str, Stock]) -> Portion:
        """From the strongest stock of which there is enough to pipette, since that leaves the most room."""
        offered = {name: self._exact(target, amount, s) for name, s in stocks.items() if s.gives == str(target)}
        if not offered:
            raise InputError(f"campaign.toml, lab.stocks: `when` leaves a recipe with no stock of {target}. Add one.")
        for exact in sorted(offered.values()):
            if strokes(self.options, volume := self.options.rounded(exact)):
                return self._portion([name for name in offered if offered[name] == exact], volume)
        raise CannotMake(f"{target} = {amount:g} takes {exact:.3g} µL, which no pipette can move")

    def _fill(self, portions: list[Portion], diluents: list[str]) -> list[Portion]:
        options = self.options
        used = sum((portion.volume for portion in portions), Decimal(0))
        room = options.well_volume - used
        if abs(room) <= options.resolution * len(portions) / 2 and used <= options.plate.well_capacity:
            return []  # Full, but for rounding.
        if room < 0:
            raise CannotMake(f"the stocks take {used:f} µL, more than the {options.well_volume:f} µL of a well")
        if not diluents:
            raise InputError(f"campaign.toml, lab.stocks: none fills up the {room:f} µL that a recipe leaves. Add one.")
        if not strokes(options, volume := room // options.resolution * options.resolution):
            raise CannotMake(f"it leaves {room:f} µL to fill up, which no pipette can move")
        return [self._portion(diluents, volume)]

    def _portion(self, names: list[str], volume: Decimal) -> Portion:
        """The stock with the narrowest `when`, and its spares. One with another `when` is another liquid."""
        narrowest = max((self.options.stocks[name].when for name in names), key=len)
        return Portion([name for name in names if self.options.stocks[name].when == narrowest], volume)

    def _as_made(self, name: str, amounts: Mapping[Amount, float]) -> Any:
        parameter = self.spec.parameters[name]
        if not isinstance(parameter, Composition):
            return _tidy(amounts.get(Amount(name), 0))
        made = {target.component: amount for target, amount in amounts.items() if target.parameter == name}
        # Per cents of a whole stay that, however much of the whole there is.
        whole = sum(made.values()) / 100 if parameter.total == 100 and "%" in (parameter.unit or "") else 1
        return {component: _tidy(amount / whole) for component, amount in made.items()}


def _tidy(amount: float) -> float:
    return float(f"{amount:.9g}")
