"""Sizes that are known only at run time, and arithmetic on them.

A `Dim` is an int or an `Expr`: a polynomial with integer coefficients, in a normal form, over
symbols and a few functions that don't simplify. So `a == b` means "provably equal", and `a != b`
only "not provably equal". Symbols stand for sizes, and so are not negative.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterable, Mapping
from typing import TypeAlias

_serial = itertools.count()
_MAX_TERMS = 32  # Beyond these a size becomes unknown, which keeps inference linear.
_MAX_KEY_LENGTH = 400


class Atom(str):
    """A symbol, or a function of `operands`.

    As a string it is the key that identifies it, so products are hashed and ordered at C speed.
    """

    name: str
    operands: tuple[Dim, ...]
    signed: bool  # Whether it may be negative.


Monomial: TypeAlias = tuple[Atom, ...]
Terms: TypeAlias = Mapping[Monomial, int]


class Expr:
    """A size that depends on symbols. Make one with `symbol`, `unknown` and arithmetic."""

    __slots__ = ("_hash", "terms")

    def __init__(self, terms: Terms) -> None:
        self.terms = terms
        self._hash = hash(frozenset(terms.items()))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Expr) and self.terms == other.terms

    def __hash__(self) -> int:
        return self._hash

    def __add__(self, other: Dim) -> Dim:
        return _collect((*self.terms.items(), *_terms(other).items())) if other else self

    def __mul__(self, other: Dim) -> Dim:
        if isinstance(other, Expr):
            pairs = itertools.product(self.terms.items(), other.terms.items())
            return _collect([(tuple(sorted(m + n)), a * b) for (m, a), (n, b) in pairs])
        if other in (0, 1):
            return self if other else 0
        return Expr({monomial: a * int(other) for monomial, a in self.terms.items()})

    __radd__ = __add__
    __rmul__ = __mul__

    def __neg__(self) -> Dim:
        return self * -1

    def __sub__(self, other: Dim) -> Dim:
        return self + -other

    def __rsub__(self, other: Dim) -> Dim:
        return -self + other

    def __floordiv__(self, other: Dim) -> Dim:
        return _floor_divide(self, other)

    def __rfloordiv__(self, other: Dim) -> Dim:
        return _floor_divide(other, self)

    def __mod__(self, other: Dim) -> Dim:
        return self - self // other * other

    def __rmod__(self, other: Dim) -> Dim:
        return other - other // self * self

    def __repr__(self) -> str:
        return _spell(self, _atom_text)


Dim: TypeAlias = int | Expr


def symbol(name: str) -> Expr:
    """A named size, equal to every other symbol of that name."""
    return _atom(repr(name), name)


def unknown(name: str = "?", *, signed: bool = False) -> Expr:
    """A size that is equal to no other, whatever its name; or any integer, if it's `signed`."""
    return _atom(f"#{next(_serial)}", name, signed=signed)


def product(dims: Iterable[Dim]) -> Dim:
    number = 1
    result: Dim = 1
    for dim in dims:
        if isinstance(dim, Expr):
            result = dim * result
        else:
            number *= dim
    return result * number


def ceil_divide(a: Dim, b: Dim) -> Dim:
    """For positive `b`."""
    return (a + (b - 1)) // b


def is_nonnegative(dim: Dim) -> bool:
    """Whether `dim` is provably zero or more."""
    if not isinstance(dim, Expr):
        return dim >= 0
    if min(dim.terms.values()) < 0:
        return False
    return not any(atom.signed for monomial in dim.terms for atom in monomial)


def differ(a: Dim, b: Dim) -> bool:
    """Whether they are two numbers, and unequal. For sizes, `a != b` is only a doubt."""
    return isinstance(a, int) and isinstance(b, int) and a != b


def minimum(a: Dim, b: Dim) -> Dim:
    if is_nonnegative(b - a):
        return a
    return b if is_nonnegative(a - b) else _combine("min", a, b)


def maximum(a: Dim, b: Dim) -> Dim:
    if is_nonnegative(a - b):
        return a
    return b if is_nonnegative(b - a) else _combine("max", a, b)


def broadcast(a: Dim, b: Dim) -> Dim:
    """The size of two axes broadcast together. Raises ValueError if they can't be."""
    if isinstance(a, Expr):
        if isinstance(b, Expr):
            return a if a is b else _combine("broadcast", a, b)
        return a if b == 1 else b
    if a == 1:
        return b
    if isinstance(b, Expr) or b in (1, a):
        return a
    raise ValueError(f"sizes {a} and {b} don't broadcast")


def evaluate(dim: Dim, sizes: Mapping[str, int]) -> int | None:
    """The value of `dim` given its symbols' sizes by name, or None if one is missing."""
    total = 0
    for monomial, coefficient in _terms(dim).items():
        for atom in monomial:
            factor = _evaluate_atom(atom, sizes)
            if factor is None:
                return None
            coefficient *= factor
        total += coefficient
    return total


def estimate(dim: Dim, size: int) -> int | None:
    """The value of `dim` if every named symbol were `size`; None if it depends on the data."""
    return evaluate(dim, dict.fromkeys(_names(dim) - {"?"}, size))


def _names(dim: Dim) -> set[str]:
    atoms = [atom for monomial in _terms(dim) for atom in monomial]
    inner = (_names(operand) for atom in atoms for operand in atom.operands)
    return {atom.name for atom in atoms if not atom.operands}.union(*inner)


_FUNCTIONS: dict[str, Callable[..., int]] = {
    "//": lambda a, b: a // b if b else 0,
    "min": min,
    "max": max,
    "broadcast": lambda *sizes: next((size for size in sizes if size != 1), 1),
}


def _evaluate_atom(atom: Atom, sizes: Mapping[str, int]) -> int | None:
    if not atom.operands:
        return sizes.get(atom.name)
    operands = [evaluate(operand, sizes) for operand in atom.operands]
    return None if None in operands else _FUNCTIONS[atom.name](*operands)


def _terms(dim: Dim) -> Terms:
    if isinstance(dim, Expr):
        return dim.terms
    return {(): int(dim)} if dim else {}


def _collect(terms: Iterable[tuple[Monomial, int]]) -> Dim:
    sums: dict[Monomial, int] = {}
    for monomial, coefficient in terms:
        sums[monomial] = sums.get(monomial, 0) + coefficient
    if not all(sums.values()):
        sums = {monomial: total for monomial, total in sums.items() if total}
    if not any(sums):
        return sums.get((), 0)
    if len(sums) > _MAX_TERMS or max(map(len, sums)) > _MAX_TERMS:
        return unknown(signed=True)
    return Expr(sums)


def _atom(key: str, name: str, operands: tuple[Dim, ...] = (), signed: bool = False) -> Expr:
    atom = Atom(key)
    atom.name, atom.operands, atom.signed = name, operands, signed
    return Expr({(atom,): 1})


def _call(name: str, *operands: Dim) -> Dim:
    signs = map(is_nonnegative, operands)
    signed = name != "broadcast" and not (any(signs) if name == "max" else all(signs))
    key = f"{name}({','.join(map(_key, operands))})"
    if len(key) > _MAX_KEY_LENGTH:
        return unknown(signed=signed)
    return _atom(key, name, operands, signed)


def _combine(name: str, a: Dim, b: Dim) -> Dim:
    """A function that neither the order of its operands, their grouping nor a repeat changes."""
    first, second = _operands_of(name, a), _operands_of(name, b)
    if first >= second:
        return a
    return b if second >= first else _call(name, *sorted(first | second, key=_key))


def _operands_of(name: str, dim: Dim) -> set[Dim]:
    atom = _lone_atom(dim)
    return set(atom.operands) if atom and atom.operands and atom.name == name else {dim}


def _lone_atom(dim: Dim) -> Atom | None:
    if isinstance(dim, Expr) and len(dim.terms) == 1:
        ((monomial, coefficient),) = dim.terms.items()
        if coefficient == len(monomial) == 1:
            return monomial[0]
    return None


def _floor_divide(a: Dim, b: Dim) -> Dim:
    if isinstance(b, Expr):
        quotient = 1 if a == b else _exact_quotient(a, b)
        return _call("//", a, b) if quotient is None else quotient
    if b == 0:
        raise ZeroDivisionError("a size is divided by zero")
    if b == 1:
        return a
    if b < 0:
        return -a // -b
    whole = _collect((m, c // b) for m, c in _terms(a).items() if c % b == 0 or not m)
    rest = a - whole * b
    if isinstance(rest, int):
        return whole
    common = math.gcd(b, *rest.terms.values())
    rest, b = _collect((m, c // common) for m, c in rest.terms.items()), b // common
    return whole + _nested_quotient(rest, b)


def _nested_quotient(a: Dim, b: int) -> Dim:
    """`(n // d + c) // b` is `(n + c*d) // (d*b)`, which keeps a chain of strides one division."""
    offset = _terms(a).get((), 0)
    inner = _lone_atom(a - offset)
    if inner and inner.operands and inner.name == "//":
        numerator, divisor = inner.operands
        if isinstance(divisor, int):
            return (numerator + offset * divisor) // (divisor * b)
    return _call("//", a, b)


def _exact_quotient(a: Dim, b: Expr) -> Dim | None:
    """Long division of polynomials, or None if it leaves a remainder."""

    def leading(dim: Dim) -> tuple[Monomial, int]:
        return min(_terms(dim).items(), key=lambda term: (-len(term[0]), term[0]))

    divisor, scale = leading(b)
    quotient: Dim = 0
    for _ in range(_MAX_TERMS):
        if a == 0:
            return quotient
        monomial, coefficient = leading(a)
        remaining = list(monomial)
        for atom in divisor:
            if atom not in remaining:
                return None
            remaining.remove(atom)
        if coefficient % scale:
            return None
        term = _collect([(tuple(remaining), coefficient // scale)])
        quotient, a = quotient + term, a - term * b
    return None


def _key(dim: Dim) -> str:
    return _lone_atom(dim) or _spell(dim, lambda atom, _: atom)


def _atom_text(atom: Atom, in_product: bool) -> str:
    if not atom.operands:
        return atom.name
    if atom.name != "//":
        return f"{atom.name}({', '.join(map(str, atom.operands))})"
    text = " // ".join(
        f"({part})" if " " in str(part) or "*" in str(part) else str(part) for part in atom.operands
    )
    return f"({text})" if in_product else text


def _spell(dim: Dim, atom_text: Callable[[Atom, bool], str]) -> str:
    text = ""
    for monomial, coefficient in sorted(_terms(dim).items(), key=lambda t: (not t[0], t[0])):
        in_product = len(monomial) > 1 or coefficient != 1
        factors = [atom_text(atom, in_product) for atom in monomial]
        if abs(coefficient) != 1 or not factors:
            factors.insert(0, str(abs(coefficient)))
        sign = (" - " if text else "-") if coefficient < 0 else (" + " if text else "")
        text += sign + "*".join(factors)
    return text or "0"
