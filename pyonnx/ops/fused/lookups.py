"""A lookup and the reduction of what it finds, as one node."""

from __future__ import annotations

import numpy as np

from pyonnx.ir import Array, TensorType
from pyonnx.ops.core.registry import FUSED, OPERATORS, operator


@operator("GatherSum", domain=FUSED, stands_for="ReduceSum", looks_up=True)
def gather_sum(table: Array, indices: Array, *, averages: bool) -> Array:
    """The sums or means of the rows of a matrix that the last axis of `indices` lists."""
    reduce = OPERATORS["ReduceMean" if averages else "ReduceSum"]
    return np.asarray(reduce(OPERATORS["Gather"](table, indices), np.array([-2]), keepdims=0))


@gather_sum.shape
def _(table: TensorType, indices: TensorType) -> TensorType:
    return table.with_shape(*indices.dims[:-1], table.dims[1])
