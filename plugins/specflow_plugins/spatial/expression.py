"""Band arithmetic. Python's parser reads an expression, and only what is listed here is done."""

import ast
import math
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial, reduce
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

import specflow as sf
from specflow.options import suggest

_LONGEST = 10_000
_MOST_OUTPUTS = 256
# Quoted text comes first, so that nothing within it is taken for the rest.
_NOT_PYTHON = re.compile(r"""("[^"]*"|'[^']*')|\b(\d+(?:\.\d+)?\s*nm|class)\b""")
_NUMBERED = re.compile(r"b(?:and)?_?(\d+)", re.IGNORECASE)


def _test(function: Callable[..., Any], *values: Any) -> Any:
    """1 or 0, and NaN where one of the values is."""
    result = np.asarray(function(*values), np.result_type(*values))
    for value in values:
        np.copyto(result, value, where=np.isnan(value))
    return result


def _where(condition: Any, chosen: Any, other: Any) -> Any:
    return np.where(np.isnan(condition), condition, np.where(condition, chosen, other))


_AND, _OR, _NOT = (partial(_test, f) for f in (np.logical_and, np.logical_or, np.logical_not))
_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.FloorDiv: np.floor_divide,
    ast.Mod: np.mod,
    ast.Pow: np.power,
    ast.USub: np.negative,
    ast.UAdd: np.positive,
    ast.And: _AND,
    ast.Or: _OR,
    ast.Not: _NOT,
    ast.Lt: partial(_test, np.less),
    ast.LtE: partial(_test, np.less_equal),
    ast.Gt: partial(_test, np.greater),
    ast.GtE: partial(_test, np.greater_equal),
    ast.Eq: partial(_test, np.equal),
    ast.NotEq: partial(_test, np.not_equal),
}
_OF_ONE = "abs sqrt exp log log2 log10 sin cos tan arcsin arccos arctan tanh floor ceil round sign"
FUNCTIONS: dict[str, tuple[Callable[..., Any], int | None]] = {
    **{name: (getattr(np, name), 1) for name in _OF_ONE.split()},
    "arctan2": (np.arctan2, 2),
    "hypot": (np.hypot, 2),
    "clip": (np.clip, 3),
    "where": (_where, 3),
    "min": (lambda *values: reduce(np.minimum, values), None),
    "max": (lambda *values: reduce(np.maximum, values), None),
    "mean": (lambda *values: reduce(np.add, values) / len(values), None),
}
"""Each with the number of its arguments, or None for two or more."""
_CONSTANTS = {"pi": math.pi, "nodata": math.nan}


class _Call(NamedTuple):
    function: Callable[..., Any]
    arguments: int


class _Layer(NamedTuple):
    """A band of the input or, counting on from those, an earlier formula's result."""

    position: int


_Term = _Call | _Layer | float


@dataclass(frozen=True)
class Formula:
    """One output, as terms in the order of their evaluation."""

    name: str
    terms: tuple[_Term, ...]

    @property
    def layers(self) -> list[int]:
        return sorted({term.position for term in self.terms if isinstance(term, _Layer)})

    @property
    def depth(self) -> int:
        """The most values that wait at once."""
        changes = [1 - term.arguments if isinstance(term, _Call) else 1 for term in self.terms]
        return int(np.cumsum(changes).max())

    def evaluate(self, layers: dict[int, sf.Array], dtype: np.dtype[Any]) -> Any:
        stack: list[Any] = []
        for term in self.terms:
            if isinstance(term, _Call):
                stack[-term.arguments :] = [term.function(*stack[-term.arguments :])]
            else:
                stack.append(
                    layers[term.position] if isinstance(term, _Layer) else dtype.type(term)
                )
        return stack[0]


def parse(text: str, spec: sf.RasterSpec) -> list[Formula]:
    """The formulas in `text`, between semicolons, each perhaps after `name =`."""
    if len(text) > _LONGEST:
        raise sf.OptionError(
            f"calc: --expression is longer than the limit of {_LONGEST} characters"
        )
    source = _NOT_PYTHON.sub(lambda found: found[1] or f"band('{found[2]}')", text)
    try:
        statements = ast.parse("\n".join(map(str.strip, source.splitlines()))).body
        if not 0 < len(statements) <= _MOST_OUTPUTS:
            raise sf.OptionError(f"calc: --expression holds 1 to {_MOST_OUTPUTS} formulas")
        translator = _Translator(spec, [])
        for number, statement in enumerate(statements, start=1):
            translator.add(statement, f"calc_{number}" if len(statements) > 1 else "calc")
    except sf.OptionError:
        raise
    except (SyntaxError, ValueError, OverflowError) as error:
        reason = error.msg if isinstance(error, SyntaxError) else error
        raise sf.OptionError(f"calc: cannot read the expression {text!r:.80}: {reason}") from None
    except (RecursionError, MemoryError):
        raise sf.OptionError("calc: --expression is nested too deeply; name its parts") from None
    return translator.formulas


@dataclass
class _Translator:
    spec: sf.RasterSpec
    formulas: list[Formula]

    def add(self, statement: ast.stmt, name: str) -> None:
        match statement:
            case ast.Assign(targets=[ast.Name() as target], value=value):
                name = target.id
            case ast.Expr(value=value):
                pass
            case _:
                raise _refusal(statement)
        if name.lower() in (formula.name.lower() for formula in self.formulas):
            raise sf.OptionError(f"calc: two formulas are called {name}; rename one")
        self.formulas.append(Formula(name, tuple(self._terms(value))))

    def _terms(self, node: ast.expr) -> Iterator[_Term]:
        match node:
            case ast.Constant(value=int() | float() as number):
                yield float(number)
            case ast.Name(id=name):
                yield self._named(name)
            case ast.Call(ast.Name(id="band"), [ast.Constant(value=str() | int() as band)], []):
                yield _Layer(self.spec.band_index(band))
            case _:
                function, operands = _operation(node)
                for operand in operands:
                    yield from self._terms(operand)
                yield _Call(function, len(operands))

    def _named(self, name: str) -> _Layer | float:
        for position, formula in enumerate(self.formulas, start=len(self.spec.bands)):
            if formula.name.lower() == name.lower():
                return _Layer(position)
        own = [band.name.lower() for band in self.spec.bands if band.name]
        if name.lower() not in own:
            if name in _CONSTANTS:
                return _CONSTANTS[name]
            if numbered := _NUMBERED.fullmatch(name):
                # Among Landsat's B2, B3 and B4, b1 is a missing band, and not the first one.
                name = name if any(map(_NUMBERED.fullmatch, own)) else numbered[1]
        return _Layer(self.spec.band_index(name))


def _operation(node: ast.expr) -> tuple[Callable[..., Any], list[ast.expr]]:
    """The function that a node stands for, and its operands."""
    match node:
        case ast.BinOp(left, op, right) if type(op) in _OPERATORS:
            return _OPERATORS[type(op)], [left, right]
        case ast.BinOp(left, ast.BitAnd() | ast.BitOr() as op, right) if _is_test(node):
            return _AND if isinstance(op, ast.BitAnd) else _OR, [left, right]
        case ast.UnaryOp(op, operand) if type(op) in _OPERATORS:
            return _OPERATORS[type(op)], [operand]
        case ast.BoolOp(op, values):
            return lambda *tests: reduce(_OPERATORS[type(op)], tests), values
        case ast.Compare(left, ops, others) if all(type(op) in _OPERATORS for op in ops):
            return partial(_compare, [_OPERATORS[type(op)] for op in ops]), [left, *others]
        case ast.Call(ast.Name(id=name), arguments, []):
            if name not in FUNCTIONS:
                raise sf.OptionError(
                    f"calc: there is no function {name}; {suggest(name, FUNCTIONS)}"
                )
            function, count = FUNCTIONS[name]
            if len(arguments) != (count or max(len(arguments), 2)):
                raise sf.OptionError(
                    f"calc: {name} takes {count or 'several'}, not {len(arguments)} values"
                )
            return function, arguments
    raise _refusal(node)


def _is_test(node: ast.expr) -> bool:
    """Whether it is comparisons, joined as in NumPy. Between numbers, & would be taken for bits."""
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.BitAnd | ast.BitOr):
        return _is_test(node.left) and _is_test(node.right)
    return isinstance(node, ast.Compare)


def _compare(tests: list[Callable[..., Any]], *values: Any) -> Any:
    """A chain of comparisons, such as 0 < x <= 1."""
    return reduce(_AND, (test(*pair) for test, pair in zip(tests, pairwise(values), strict=True)))


def _refusal(node: ast.AST) -> sf.OptionError:
    return sf.OptionError(
        f"calc: {ast.unparse(node)!r:.60} is not band arithmetic; use bands, numbers, "
        "+ - * / ** %, comparisons, and, or, not, and functions such as sqrt and where"
    )
