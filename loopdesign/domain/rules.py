"""Rules such as `catalyst.Li + catalyst.Na <= 40`: a whitelist over Python's `ast`, never `eval`.

A condition compiles to a function from rows to how far each is from meeting it, zero if it does.
The search uses that distance to walk infeasible rows back inside.
"""

import ast
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np

from loopdesign.domain.axes import Array, Axis, ChoiceAxis, CompositionAxis, NumberAxis
from loopdesign.domain.errors import InputError, sentence, suggestion
from loopdesign.domain.records import show_value
from loopdesign.domain.spec import Constraint
from loopdesign.domain.spec_file import SPEC_FILE

MAX_RULE_LENGTH = 4000
_MAX_DEPTH = 50
_TOLERANCE = 1e-11

Term = Callable[[Array], Any]

_ARITHMETIC: dict[type, Any] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.Pow: np.power,
}
_OF_ONE: dict[str, Any] = {"abs": np.abs, "sqrt": np.sqrt, "log": np.log, "log10": np.log10, "exp": np.exp}
_OF_MANY: dict[str, Any] = {"min": np.minimum, "max": np.maximum, "sum": np.add, "count": np.add}
_OPPOSITE: dict[type, type] = {ast.Lt: ast.GtE, ast.Gt: ast.LtE, ast.Eq: ast.NotEq, ast.In: ast.NotIn}
_OPPOSITE |= {second: first for first, second in _OPPOSITE.items()}
_SIGNS = {"≤": "<=", "≥": ">=", "≠": "!=", "=": "==", "−": "-", "–": "-", "×": "*", "·": "*", "^": "**"}
_LOGIC = ("and", "or", "not", "in")
_TOKEN = re.compile(
    r"""`(?P<backticked>[^`]*)`
    |(?P<text>"[^"]*"|'[^']*'|[“„][^“”]*[“”]|‘[^’]*’)
    |(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?)
    |(?P<word>\w+)
    |(?P<sign>[<>=!]=|\*\*|\S)""",
    re.VERBOSE,
)


@dataclass(frozen=True)
class Rule:
    label: str
    parameters: frozenset[str]
    term: Term

    def __call__(self, rows: Array) -> Array:
        with np.errstate(all="ignore"):
            return np.broadcast_to(np.asarray(self.term(rows), float), len(rows))


def compile_constraint(constraint: Constraint, axes: Mapping[str, Axis], key: str) -> Rule:
    compiler = _Compiler(axes, key)
    text = constraint.rule or constraint.forbid or ""
    term = compiler.compile(text, lambda node: compiler.condition(node, negated=constraint.rule is None))
    label = f'the rule "{text}"' if constraint.rule else f'the ban on "{text}"'
    if constraint.when:
        exempt = compiler.compile(constraint.when, lambda node: compiler.condition(node, negated=True))
        term, label = _joined(np.minimum, [term, exempt]), f'{label} if "{constraint.when}"'
    return Rule(label, frozenset(compiler.used), term)


def compile_quantity(text: str, axes: Mapping[str, Axis], key: str) -> Rule:
    compiler = _Compiler(axes, key)
    term = compiler.compile(text, compiler.quantity)
    return Rule(text, frozenset(compiler.used), term)


def linear_form(constraint: Constraint, axes: Mapping[str, Axis]) -> list[tuple[Array, float]] | None:
    """A valid constraint as pairs of weights and a bound, with `weights @ row <= bound`. None if it is not that."""
    compiler, form = _Compiler(axes, ""), list[tuple[Array, float]]()
    width = max(axis.columns.stop for axis in axes.values())
    probes = np.vstack([np.zeros(width), np.eye(width)])
    node = compiler.parse(constraint.rule or constraint.forbid or "")
    parts = node.values if isinstance(node, ast.BoolOp) and isinstance(node.op, ast.And) else [node]
    for part in parts:
        if constraint.when or not isinstance(part, ast.Compare) or (constraint.forbid and len(parts + part.ops) > 2):
            return None
        for test, left, right in zip(part.ops, [part.left, *part.comparators], part.comparators, strict=False):
            kind = _OPPOSITE[type(test)] if constraint.forbid else type(test)
            if kind not in (ast.Lt, ast.LtE, ast.Gt, ast.GtE) or max(map(compiler.degree, (left, right))) > 1:
                return None
            gap = np.zeros(len(probes)) + compiler.quantity(left)(probes) - compiler.quantity(right)(probes)
            gap *= -1 if kind in (ast.Gt, ast.GtE) else 1
            weights, margin = gap[1:] - gap[0], 1e-6 * (kind in (ast.Lt, ast.Gt))
            form.append((weights, float(-gap[0] - margin * np.abs(weights).max())))
    return form


def _joined(join: Any, terms: list[Term]) -> Term:
    return lambda rows: reduce(join, [term(rows) for term in terms])


def _chained(first: Term, steps: list[tuple[Any, Term]]) -> Term:
    def term(rows: Array) -> Any:
        value = first(rows)
        for operation, operand in steps:
            before, value = value, operation(value, operand(rows))
            if operation in (np.add, np.subtract):
                # 0.1 + 0.2 - 0.3 is zero for the values as printed.
                value = np.where(np.abs(value) < _TOLERANCE * np.abs(before), 0.0, value)
        return value

    return term


def _shortfall(test: type, left: Any, right: Any) -> Any:
    gap = right - left if test in (ast.Gt, ast.GtE) else left - right
    # 0.1 + 0.2 <= 0.3 holds for the values as printed.
    size = np.maximum(np.abs(left), np.abs(right))
    gap = np.where(np.isfinite(gap) & (np.abs(gap) <= _TOLERANCE * size), 0.0, gap)
    if test is ast.NotEq:
        short = (gap == 0) * 1.0
    elif test is ast.Eq:
        short = np.abs(gap)
    else:
        short = np.maximum(gap, 0) + (test in (ast.Lt, ast.Gt)) * _TOLERANCE * (gap >= 0)
    return np.where(np.isnan(gap), np.inf, short)


class _Compiler:
    def __init__(self, axes: Mapping[str, Axis], key: str) -> None:
        self.axes, self.key = axes, key
        self.used: set[str] = set()
        self._text = ""
        self._names: dict[str, str] = {}
        self._depth = 0

    def compile(self, text: str, build: Callable[[ast.expr], Term]) -> Term:
        return build(self.parse(text))

    def parse(self, text: str) -> ast.expr:
        self._text = text
        if len(text) > MAX_RULE_LENGTH:
            raise self._fault(f"it is longer than {MAX_RULE_LENGTH:,} characters. Split it")
        source = " ".join(map(self._as_python, _TOKEN.finditer(text)))
        try:
            tree = ast.parse(source, mode="eval").body
        except SyntaxError:
            raise self._fault(
                "it cannot be read. Compare with <=, >= or ==, multiply with *, leave units out, "
                "and put names that have spaces or signs in `backticks`"
            ) from None
        except (RecursionError, MemoryError):
            raise self._fault("it is nested too deeply. Split it") from None
        if isinstance(tree, ast.Tuple):
            raise self._fault("a comma is out of place. Write decimals with a point, and join conditions with `and`")
        return tree

    def degree(self, node: ast.expr) -> int:
        """0 for a constant, 1 for a linear quantity, and more for any other."""
        degrees = []
        while isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add | ast.Sub):
            degrees.append(self.degree(node.right))
            node = node.left
        match node:
            case ast.Constant() | ast.Name() | ast.Attribute():
                degrees.append(0 if isinstance(node, ast.Constant) else 1)
            case ast.UnaryOp(op=ast.USub() | ast.UAdd(), operand=operand):
                degrees.append(self.degree(operand))
            case ast.BinOp(left=left, op=ast.Mult() | ast.Div() as op, right=right):
                degrees.append(self.degree(left) + self.degree(right) * (2 if isinstance(op, ast.Div) else 1))
            case ast.Call(func=ast.Name(id=stand_in), args=arguments) if self._names[stand_in] == "sum":
                degrees += map(self.degree, arguments)
            case _:
                degrees.append(2)
        return max(degrees)

    def _as_python(self, token: re.Match[str]) -> str:
        """Names get stand-ins, so that `yield` and `H₂` are names too. Text is taken without escapes, for SMILES."""
        text = token[token.lastgroup or 0]
        match token.lastgroup:
            case "text":
                return repr(text[1:-1])
            case "number":
                return text
            case "sign":
                sign = _SIGNS.get(text, text)
                return sign if re.fullmatch(r"[-+*/<>=!()\[\]{},.]+", sign) else "?"
            case "word" if text in _LOGIC or (text.lower() in _LOGIC and text.isupper() and not self._knows(text)):
                return text.lower()
        stand_in = f"_{len(self._names)}_"
        self._names[stand_in] = text
        return stand_in

    def _knows(self, name: str) -> bool:
        return name in self.axes or any(isinstance(a, CompositionAxis) and name in a.index for a in self.axes.values())

    def _fault(self, why: str) -> InputError:
        return InputError(sentence(f'{SPEC_FILE}, {self.key}: in "{self._text[:200]}", {why}'))

    @contextmanager
    def _nested(self) -> Iterator[None]:
        self._depth += 1
        if self._depth > _MAX_DEPTH:
            raise self._fault("it is nested too deeply. Split it")
        yield
        self._depth -= 1

    def condition(self, node: ast.expr, negated: bool) -> Term:
        with self._nested():
            return self._condition(node, negated)

    def _condition(self, node: ast.expr, negated: bool) -> Term:
        match node:
            case ast.BoolOp(op=op, values=parts):
                terms = [self.condition(part, negated) for part in parts]
                return _joined(np.add if isinstance(op, ast.And) != negated else np.minimum, terms)
            case ast.UnaryOp(op=ast.Not(), operand=inner):
                return self.condition(inner, not negated)
            case ast.Compare(left=left, ops=tests, comparators=rights) if {*map(type, tests)} <= {*_OPPOSITE}:
                terms = [
                    self._comparison(_OPPOSITE[type(test)] if negated else type(test), first, second)
                    for test, first, second in zip(tests, [left, *rights], rights, strict=False)
                ]
                return _joined(np.minimum if negated else np.add, terms)
        raise self._fault("a comparison is missing. Write one such as x + y <= 10")

    def _comparison(self, test: type, left: ast.expr, right: ast.expr) -> Term:
        if test in (ast.In, ast.NotIn):
            if not isinstance(right, ast.List | ast.Tuple | ast.Set) or not right.elts:
                raise self._fault('`in` needs a list, as in support in ["MgO", "CaO"]. For a component, write x.Mn > 0')
            each, join = (ast.Eq, np.minimum) if test is ast.In else (ast.NotEq, np.add)
            return _joined(join, [self._comparison(each, left, option) for option in right.elts])
        for name, value in ((left, right), (right, left)):
            if isinstance(name, ast.Name) and isinstance(axis := self._axis(name), ChoiceAxis):
                return self._choice(test, axis, value)
        first, second = self.quantity(left), self.quantity(right)
        return lambda rows: _shortfall(test, first(rows), second(rows))

    def _choice(self, test: type, axis: ChoiceAxis, value: ast.expr) -> Term:
        other = self.axes.get(self._names[value.id]) if isinstance(value, ast.Name) else None
        column, wanted = axis.columns.start, test is ast.Eq
        if test in (ast.Eq, ast.NotEq) and isinstance(other, ChoiceAxis):
            self.used.add(other.name)
            codes = np.array([*map(axis.code, other.levels), None], float)
            theirs = other.columns.start
            return lambda rows: (
                ((rows[:, column] == codes[np.nan_to_num(rows[:, theirs], nan=-1).astype(int)]) != wanted) * 1.0
            )
        if test not in (ast.Eq, ast.NotEq) or not isinstance(value, ast.Constant):
            raise self._fault(f"{axis.name} can only be compared with a value in quotes, by ==, != or in")
        if (code := axis.code(str(value.value))) is None:
            hint = suggestion(str(value.value), getattr(axis.spec, "names", None) or axis.levels)
            raise self._fault(f'{axis.name} has no value "{value.value!s}". {hint}')
        return lambda rows: ((rows[:, column] == code) != wanted) * 1.0

    def quantity(self, node: ast.expr) -> Term:
        with self._nested():
            return self._quantity(node)

    def _quantity(self, node: ast.expr) -> Term:
        match node:
            case ast.Constant(value=int() | float() as number):
                constant = np.float64(str(number))
                return lambda rows: constant
            case ast.Name() | ast.Attribute():
                column = self._column(node)
                return lambda rows: rows[:, column]
            case ast.UnaryOp(op=ast.USub() | ast.UAdd() as sign, operand=operand):
                inner, factor = self.quantity(operand), -1 if isinstance(sign, ast.USub) else 1
                return lambda rows: factor * inner(rows)
            case ast.BinOp(op=op) if type(op) in _ARITHMETIC:
                # A long sum leans left, and is walked in a loop so that its length costs no depth.
                steps = []
                while isinstance(node, ast.BinOp) and type(node.op) in _ARITHMETIC:
                    steps.append((_ARITHMETIC[type(node.op)], self.quantity(node.right)))
                    node = node.left
                return _chained(self.quantity(node), steps[::-1])
            case ast.Call(func=ast.Name(id=stand_in), args=[_, *_] as arguments, keywords=[]):
                return self._call(self._names[stand_in], arguments)
            case ast.Compare() | ast.BoolOp() | ast.UnaryOp(op=ast.Not()):
                short = self.condition(node, negated=False)
                return lambda rows: (short(rows) == 0) * 1.0
            case ast.Constant(value=str() as text):
                raise self._fault(f'"{text}" is text, not a number. Put a parameter\'s name in `backticks`, not quotes')
        raise self._fault("a part of it is not allowed. Use numbers, parameters, functions and + - * / ^")

    def _call(self, function: str, arguments: list[ast.expr]) -> Term:
        if function in _OF_MANY:
            return _joined(_OF_MANY[function], [self._gathered(function, argument) for argument in arguments])
        if function not in _OF_ONE:
            raise self._fault(f'"{function}" is not a function. {suggestion(function, [*_OF_ONE, *_OF_MANY])}')
        if len(arguments) > 1:
            raise self._fault(f"{function} takes one value")
        inner = self.quantity(arguments[0])
        return lambda rows: _OF_ONE[function](inner(rows))

    def _gathered(self, function: str, node: ast.expr) -> Term:
        """An argument of min, max, sum or count. A composition's name stands for all of its amounts."""

        def counted(values: Any) -> Any:
            return (values > 0) * 1.0 if function == "count" else values

        if isinstance(node, ast.Name) and isinstance(axis := self._axis(node), CompositionAxis):
            offered = slice(axis.columns.start, axis.columns.start + len(axis.spec.components))
            return lambda rows: _OF_MANY[function].reduce(counted(rows[:, offered]), axis=1)
        inner = self.quantity(node)
        return lambda rows: counted(inner(rows))

    def _axis(self, node: ast.Name) -> Axis:
        name = self._names[node.id]
        if name not in self.axes:
            owners = [a.name for a in self.axes.values() if isinstance(a, CompositionAxis) and name in a.index]
            hint = f"Write {owners[0]}.{name}." if owners else suggestion(name, self.axes)
            raise self._fault(f'"{name}" is not a parameter. {hint}')
        self.used.add(name)
        return self.axes[name]

    def _column(self, node: ast.expr) -> int:
        match node:
            case ast.Name():
                axis = self._axis(node)
                if isinstance(axis, NumberAxis):
                    return int(axis.columns.start)
                example = (
                    f'{axis.name} == "{show_value(axis.levels[0])}"'
                    if isinstance(axis, ChoiceAxis)
                    else f"sum({axis.name})"
                )
                raise self._fault(f"{axis.name} is not a number. Write, for instance, {example}")
            case ast.Attribute(value=ast.Name() as owner, attr=component):
                axis, component = self._axis(owner), self._names[component]
                if isinstance(axis, CompositionAxis):
                    if component not in axis.spec.components:
                        hint = suggestion(component, axis.spec.components)
                        raise self._fault(f'{axis.name} has no component "{component}". {hint}')
                    return int(axis.columns.start) + axis.index[component]
        raise self._fault("only a composition has components, written as parameter.component")
