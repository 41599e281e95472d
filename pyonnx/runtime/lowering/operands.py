"""What the lowerings of products and convolutions share."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from pyonnx.ir import Array, Value
from pyonnx.ir.storage import release_pages
from pyonnx.kernels._fused import Fused
from pyonnx.kernels._packing import Packed
from pyonnx.ops.fused import Activation
from pyonnx.runtime.lowering.registry import Target

_CLAMPS = {"relu": (0.0, np.inf), "relu6": (0.0, 6.0)}


def float_constant(value: Value | None) -> Array | None:
    """The array of a float32 constant that is not empty."""
    array = None if value is None else value.constant
    return array if array is not None and array.dtype == np.float32 and array.size else None


def packed(pieces: Sequence[Array], target: Target) -> Packed:
    """Views of shape [groups, *k, columns], packed once however many nodes share them."""

    def pack() -> Packed:
        weights = Packed(pieces, target.weights.allocate, target.threads)
        for piece in pieces:
            release_pages(piece)
        return weights

    return target.weights.once(pieces, "panels", pack)


def activate(step: Fused, activation: Activation | None) -> str:
    """Give the step its activation, and return the name that the profile shows."""
    if activation is None:
        return ""
    if activation.name in _CLAMPS:
        step.activate("clamp", *_CLAMPS[activation.name])
    else:
        step.activate(*activation)
    return activation.name
