"""Element symbols and atomic weights, without the cost of opening mendeleev's database."""

from functools import cache


@cache
def atomic_weights() -> dict[str, float]:
    from rdkit.Chem import GetPeriodicTable

    table = GetPeriodicTable()
    return {table.GetElementSymbol(number): table.GetAtomicWeight(number) for number in range(1, 104)}


def is_element(symbol: str) -> bool:
    return len(symbol) <= 2 and symbol in atomic_weights()
