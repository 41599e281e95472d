"""Running one node's NumPy form ahead of time."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from pyonnx.errors import MISFITS, Error
from pyonnx.ir import Array, Node
from pyonnx.ops import OPERATORS

# How a form or a shape rule says that its inputs can't work.
FAILURES = (Error, MemoryError, *MISFITS)


def evaluate(node: Node, inputs: Sequence[Array | None]) -> list[Array] | None:
    """The node's outputs, or None if it's impure, fails or gives anything but tensors."""
    operator = OPERATORS[node.op]
    if operator.composite or not operator.pure:
        return None
    try:
        with np.errstate(all="ignore"):
            results = operator.form.apply(inputs, node.attrs, len(node.outputs))
    except FAILURES:
        return None
    if any(result is None or isinstance(result, list | dict) for result in results):
        return None
    return [x if isinstance(x, np.ndarray) else _scalar(x) for x in results]


def _scalar(element: object) -> Array:
    is_number = isinstance(element, np.generic) and not isinstance(element, str)
    return np.array(element, None if is_number else object)
