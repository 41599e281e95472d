"""What passes and back ends may assume of an operator, given as keywords where it is declared.

An operator without traits runs correctly, and is merely optimised less.
"""

from __future__ import annotations

from typing import NamedTuple

ALL = slice(None)
LATER = slice(1, None)


class Traits(NamedTuple):
    commutes: bool = False
    never_negative: bool = False

    loop: str = ""  # It is elementwise, and this is its function in csrc/rows/loops.h.
    epilogue: bool = False  # A product may apply that loop to its result.
    view: bool = False  # Its outputs may share the memory of its first input.
    reshapes: bool = False  # A view with all the elements, in their order.
    copies: bool = False  # No view, but it too only moves the elements of its first input.
    selects: bool = False  # It may touch just a part of a large table or cache.
    looks_up: bool = False  # Its first input is a table, whose rows it reads at any alignment.
    row_wise: bool = False  # It mixes only the axes from its `axis` on, or the last.
    rows: tuple[int, ...] = ()  # Of a row-wise product: the inputs that have its rows.
    weights: tuple[int, ...] = ()  # The inputs that its kernel packs, if they are constant.

    group: str = ""  # In the table of docs/precision.md, which gives it a precision class.
    stands_for: str = ""  # The standard operator whose precision it has, if not its namesake.
    activations: slice = slice(1)  # Which inputs may be narrow. Others are scales, masks or axes.
    exact: slice = slice(0)  # The inputs that hold angles, positions or divisors.
    decides: bool = False  # Its answer jumps with the last digit of an input.
    lifts: bool = False  # It has no group or loop, but float32 may stand in for its 16-bit floats.
