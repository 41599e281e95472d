"""Expression patterns over a graph.

    x * like.Sigmoid(x)                      # Add, Mul, Min and Max match in either order.
    like.Pow(x, 2) | x * x                   # Alternatives, tried from the left.
    like.Conv().named("conv") + const("c")   # Operands that are left out match anything.

A name that appears twice must match the same thing twice. A number matches a one-element constant
of that value, unless the constant's rank would raise the rank of the result.
"""

from __future__ import annotations

import functools
import itertools
import math
import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias

from pyonnx.ir import Node, Value
from pyonnx.ops import traits_of

_CONSTANT = "<constant>"
_SIX_DIGITS = 2.5e-6  # How closely exporters write such numbers as 1/6 and sqrt(2/pi).


class Match(NamedTuple):
    """What the names stand for, and the nodes that a rewrite would do away with."""

    names: dict[str, Any]
    nodes: tuple[Node, ...]

    def bind(self, name: str, item: Any) -> tuple[Match, ...]:
        if name not in self.names:
            return (Match({**self.names, name: item}, self.nodes),)
        return (self,) if self.names[name] == item else ()


def origin(value: Value | None) -> str:
    """The operator that makes a value: all that is needed to rule most patterns out."""
    if value is None:
        return ""
    if value.producer is not None:
        return value.producer.op
    return "" if value.constant is None else _CONSTANT


class Pattern:
    """`origins` holds the origins of the values that may match, or is None if any may."""

    origins: frozenset[str] | None = None

    def match(self, value: Value, reader: Node, so_far: Match) -> Iterable[Match]:
        """Every way in which `value`, an input of `reader`, fits this pattern."""
        raise NotImplementedError

    def admits(self, op: str, operand_origins: Sequence[str]) -> bool:
        """Whether a node of this operator, with operands of these origins, may match."""
        return self.origins is None or op in self.origins

    def named(self, name: str) -> Pattern:
        """This pattern, with a name for the node at its top."""
        return _Named(self, name)

    def shared(self) -> Pattern:
        """This pattern, for nodes that cost nothing and so may stay for their other readers."""
        return _Shared(self)

    def __or__(self, other: Pattern) -> Pattern:
        return _Either(self, other)

    def __add__(self, other: Operand) -> Pattern:
        return _Operation("Add", self, other)

    def __sub__(self, other: Operand) -> Pattern:
        return _Operation("Sub", self, other)

    def __mul__(self, other: Operand) -> Pattern:
        return _Operation("Mul", self, other)

    def __truediv__(self, other: Operand) -> Pattern:
        return _Operation("Div", self, other)

    def __rtruediv__(self, other: Operand) -> Pattern:
        return _Operation("Div", other, self)

    def __neg__(self) -> Pattern:
        return _Operation("Neg", self)

    __radd__ = __add__
    __rmul__ = __mul__


Operand: TypeAlias = Pattern | float


class Variable(Pattern):
    """Any value."""

    def __init__(self, name: str) -> None:
        self.name = name

    def match(self, value: Value, reader: Node, so_far: Match) -> Iterable[Match]:
        return so_far.bind(self.name, value)


class _Constant(Variable):
    origins = frozenset({_CONSTANT})


class _Scalar(_Constant):
    def match(self, value: Value, reader: Node, so_far: Match) -> Iterable[Match]:
        number = scalar_operand(value, reader)
        return () if number is None else so_far.bind(self.name, number)


class _Number(Pattern):
    origins = frozenset({_CONSTANT})

    def __init__(self, number: float) -> None:
        self.number = number

    def match(self, value: Value, reader: Node, so_far: Match) -> Iterable[Match]:
        found = scalar_operand(value, reader)
        return (so_far,) if found is not None and is_close(found, self.number, value) else ()


class _Operation(Pattern):
    """The first output of a node. Operand orders are ruled out by origin before any is tried."""

    def __init__(self, op: str, *operands: Operand) -> None:
        self.origins = frozenset({op})
        self.op = op
        self.operands = [x if isinstance(x, Pattern) else _Number(x) for x in operands]
        commutes = len(operands) > 1 and traits_of(op).commutes  # Asking imports a rare operator.
        self.orders = [self.operands, self.operands[::-1]] if commutes else [self.operands]
        self.orders_by_origins: dict[tuple[str, ...], list[list[Pattern]]] = {}

    def _orders_for(self, origins: Sequence[str]) -> list[list[Pattern]]:
        if len(origins) < len(self.operands) or (traits_of(self.op).commutes and len(origins) != 2):
            return []
        key = tuple(origins[: len(self.operands)])
        if key not in self.orders_by_origins:
            self.orders_by_origins[key] = [
                order
                for order in self.orders
                if all(p.origins is None or found in p.origins for p, found in zip(order, key))
            ]
        return self.orders_by_origins[key]

    def admits(self, op: str, operand_origins: Sequence[str]) -> bool:
        return op == self.op and bool(self._orders_for(operand_origins))

    def match(self, value: Value, reader: Node, so_far: Match) -> Iterator[Match]:
        node = value.producer
        if node is None or value is not node.outputs[0]:
            return
        for order in self._orders_for([origin(operand) for operand in node.inputs]):
            matches = [Match(so_far.names, (*so_far.nodes, node))]
            for pattern, operand in zip(order, node.inputs):
                if operand is None:
                    break
                matches = [new for old in matches for new in pattern.match(operand, node, old)]
                if not matches:
                    break
            else:
                yield from matches
                if len(order) == 2 and node.inputs[0] is node.inputs[1]:
                    return


class _Either(Pattern):
    def __init__(self, *choices: Pattern) -> None:
        self.choices: list[Pattern] = [
            leaf for p in choices for leaf in (p.choices if isinstance(p, _Either) else [p])
        ]
        if all(p.origins is not None for p in choices):
            self.origins = frozenset(op for p in choices for op in p.origins or ())

    def admits(self, op: str, operand_origins: Sequence[str]) -> bool:
        return any(choice.admits(op, operand_origins) for choice in self.choices)

    def match(self, value: Value, reader: Node, so_far: Match) -> Iterator[Match]:
        found = origin(value)
        for choice in self.choices:
            if choice.origins is None or found in choice.origins:
                yield from choice.match(value, reader, so_far)


class _Wrapper(Pattern):
    def __init__(self, inner: Pattern) -> None:
        self.origins = inner.origins
        self.inner = inner

    def admits(self, op: str, operand_origins: Sequence[str]) -> bool:
        return self.inner.admits(op, operand_origins)


class _Named(_Wrapper):
    def __init__(self, inner: Pattern, name: str) -> None:
        super().__init__(inner)
        self.name = name

    def match(self, value: Value, reader: Node, so_far: Match) -> Iterator[Match]:
        for named in so_far.bind(self.name, value.producer):
            yield from self.inner.match(value, reader, named)


class _Shared(_Wrapper):
    def match(self, value: Value, reader: Node, so_far: Match) -> Iterator[Match]:
        for match in self.inner.match(value, reader, so_far):
            yield Match(match.names, so_far.nodes)


class _Operators:
    """`like.Relu(x)` matches the first output of a Relu node."""

    def __getattr__(self, op_type: str) -> Callable[..., Pattern]:
        return functools.partial(_Operation, op_type)


like = _Operators()


def any_of(ops: Iterable[str], *operands: Operand) -> Pattern:
    """A node of any of these operators, given by qualified name."""
    return _Either(*(_Operation(op, *operands) for op in ops))


def const(name: str) -> Pattern:
    """Any constant; the name stands for its `Value`."""
    return _Constant(name)


def scalar(name: str) -> Pattern:
    """Any one-element constant; the name stands for its number."""
    return _Scalar(name)


def product(*factors: Operand) -> Pattern:
    """The factors multiplied in any order and grouping. A number may divide as its reciprocal."""

    def group(indices: tuple[int, ...]) -> Operand:
        return factors[indices[0]] if len(indices) == 1 else product(*(factors[i] for i in indices))

    choices: list[Pattern] = []
    rest = range(1, len(factors))
    for size in rest:
        for right in itertools.combinations(rest, size):
            a, b = group((0, *(i for i in rest if i not in right))), group(right)
            choices.append(_Operation("Mul", a, b))
            for dividend, number in (a, b), (b, a):
                if not isinstance(number, Pattern):
                    choices.append(_Operation("Div", dividend, 1 / number))
    return functools.reduce(operator.or_, choices)


def scalar_operand(value: Value, reader: Node) -> float | None:
    """The number in a one-element constant that doesn't raise the rank of `reader`'s result."""
    array = value.constant
    if array is None or array.size != 1 or array.dtype.kind in "Oc":
        return None
    if array.ndim and not any(
        other is not None and other is not value and len(other.tensor.shape or ()) >= array.ndim
        for other in reader.inputs
    ):
        return None
    return float(array.item())


def is_close(found: float, number: float, beside: Value) -> bool:
    """Whether `found` is how `number` is written for a tensor like `beside`; exact in float64."""
    dtype = beside.tensor.dtype
    if found == number or float(number).is_integer() or dtype is None or dtype.name == "float64":
        return found == number
    if dtype.name == "float16":
        return found == float(dtype.type(number))
    return math.isclose(found, number, rel_tol=_SIX_DIGITS)
