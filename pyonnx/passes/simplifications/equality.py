"""Recognising equal constants and equal nodes."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any

import numpy as np

from pyonnx.ir import Array, Node, Value
from pyonnx.ir.storage import release_pages

_SMALL = 256  # Up to this many elements are compared by hashing them all.


def node_key(node: Node) -> Hashable:
    """Equal for two nodes only if they have the same operator, inputs and attributes."""
    attrs = frozenset([(name, _key(x)) for name, x in node.attrs.items()]) if node.attrs else None
    return node.op, node.inputs, attrs, len(node.outputs)


def _key(attribute: Any) -> Hashable:
    if isinstance(attribute, float):
        return attribute.hex()  # Tells 0.0 from -0.0.
    if isinstance(attribute, tuple):
        return tuple(map(_key, attribute)) if len(attribute) <= _SMALL else object()
    if isinstance(attribute, np.ndarray):
        return _fingerprint(attribute) if attribute.size <= _SMALL else object()
    return attribute


def _fingerprint(array: Array) -> Hashable:
    """The type and the first elements, which for a small array are all of them."""
    head = array.ravel() if array.size <= _SMALL else array.squeeze().flat[:_SMALL]
    return array.dtype, array.shape, tuple(head) if array.dtype.hasobject else head.tobytes()


class ConstantPool:
    """One value for all constants that are the same, bit for bit."""

    def __init__(self) -> None:
        self._first: dict[Hashable, Value] = {}

    def share(self, value: Value) -> Value:
        array = value.constant
        assert array is not None
        first = self._first.setdefault(_fingerprint(array), value)
        if first is value or array.size <= _SMALL:
            return first
        assert first.constant is not None
        return first if _same_bits(first.constant, array) else value


def _same_bits(a: Array, b: Array) -> bool:
    if a.dtype.hasobject or a.itemsize > 8:
        return False
    bits = f"u{a.itemsize}"
    same = np.array_equal(a.view(bits), b.view(bits))
    release_pages(a)
    release_pages(b)
    return same
