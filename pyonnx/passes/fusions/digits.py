"""When arithmetic on constants may be done at load without costing a result its digits.

A product with trained weights is already rounded, and rounding it another way loses nothing. One
with weights such as 1, -2 and 1/4 is exact on whole numbers, and must stay so.
"""

from __future__ import annotations

import numpy as np

from pyonnx.ir import Array, Value
from pyonnx.ops import traits_of
from pyonnx.passes.precision import ranges
from pyonnx.passes.rewriter import require

_GRAIN = 2**10  # Multiples of its reciprocal count as round weights.
_SAMPLED = 8  # So many weights of a channel nearly always show that it is trained.
_SHORT = 2**12  # A divisor whose digits make a smaller whole number often divides exactly.
_LARGEST_EARLY_ADDEND = 256.0
_MODERATE = 2.0**24


def is_power_of_two(numbers: Array | float) -> bool:
    return bool((np.abs(np.frexp(numbers)[0]) == 0.5).all())


def needs_true_division(divisor: float) -> bool:
    """Whether a product with the reciprocal would spoil exact quotients: 41 * (1 / 41) < 1."""
    return float(np.frexp(divisor)[0] * _SHORT).is_integer() and not is_power_of_two(divisor)


def may_sum_exactly(channels: Array | None) -> bool:
    """Whether the weights are unknown, or those at some index of the first axis are all round."""
    if channels is None or not channels.size:
        return True

    def are_round(rows: Array) -> Array:
        with np.errstate(all="ignore"):
            return np.asarray((rows.astype(float) * _GRAIN % 1 == 0).all(axis=1))

    rows = channels.reshape(len(channels), -1)
    rows = rows[are_round(rows[:, :_SAMPLED])]
    return bool((are_round(rows) & rows.any(axis=1)).any())


def require_moderate(scale: Array) -> None:
    """Such a factor takes only those weights out of range that were at its very edge."""
    sizes = np.abs(scale[scale != 0])
    require(((sizes >= 1 / _MODERATE) & (sizes <= _MODERATE)).all(), "the scale is extreme")


def scaled(elements: Array, factors: Array | float) -> Array:
    """Their product, unless it overflows, or underflows as a whole."""
    with np.errstate(all="ignore"):
        folded: Array = elements * factors
    peak = ranges.peak(folded)
    require(np.isfinite(peak), "the scaled constants would not be finite")
    is_normal = peak >= np.finfo(folded.dtype).tiny * _MODERATE
    require(
        is_normal or not (elements.any() and np.any(factors)),
        "the scaled constants would underflow",
    )
    return folded


def suits_a_bias(addend: Array) -> bool:
    """Kernels start their sums from the bias, so a large one would round every term."""
    return bool((np.abs(addend) <= _LARGEST_EARLY_ADDEND).all())


def merged(first: Array, second: Array, *, after_exact: bool) -> Array:
    """The one addend that does for (x + first) + second. `after_exact` is whether x may be exact.

    A large `first` rounds x, perhaps on purpose. Where it cancels an exact x, all the digits of
    `second` show in the result.
    """
    with np.errstate(all="ignore"):
        total: Array = first + second
        is_exact = (total - first == second).all() and (total - second == first).all()
    is_small = suits_a_bias(first) or not second.any()
    require(is_small and (is_exact or not after_exact), "one bias for both would lose digits")
    return total


def require_no_cancellation(x: Value, shift: Array) -> None:
    """(x + c) @ w keeps the digits that x @ w + c @ w cancels away wherever x is near -c."""
    require(
        x.producer is not None and traits_of(x.producer.op).never_negative and (shift >= 0).all(),
        "the constant may cancel its operand, so adding it after the product would lose digits",
    )
