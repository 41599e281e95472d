"""Operators that have no kernel, spelled in elementwise ones, which then join into a chain."""

from __future__ import annotations

import functools

import numpy as np

from pyonnx.ir import Node, Value
from pyonnx.ops import op
from pyonnx.ops.core.operands import AXIS_END
from pyonnx.passes.fusions.facts import FLOAT32, require_dtype
from pyonnx.passes.patterns import any_of, like
from pyonnx.passes.rewriter import fusion, require

_WIDEST_WINDOW = 9  # Of channels; a chain has room for that many operands.


@fusion(lambda x: like.LRN(x))
def spell_out_lrn(x: Value, root: Node) -> Value:
    require_dtype(x, FLOAT32)
    size, beta = root.attrs["size"], root.attrs["beta"]
    require(0 < size <= _WIDEST_WINDOW and x.tensor.rank > 1, "the window is unusual")
    padded = op.Pad(x, [(size - 1) // 2, size // 2], None, [1])
    shifted = (op.Slice(padded, [i], [i + 1 - size or AXIS_END], [1]) for i in range(size))
    nearby = functools.reduce(op.Add, [op.Mul(each, each) for each in shifted])
    weighted = op.Mul(nearby, np.float32(root.attrs["alpha"] / size))
    base = op.Add(weighted, np.float32(root.attrs["bias"]))
    if beta != 0.75:
        return x / op.Pow(base, np.float32(beta))
    half_power = op.Sqrt(base)  # Roots take vectors, and Pow one element at a time.
    return x / op.Mul(half_power, op.Sqrt(half_power))


@fusion(lambda gate, value: any_of(["SwiGLU", "GeGLU"], gate, value))
def spell_out_gate(gate: Value, value: Value, root: Node) -> Value:
    for x in gate, value:
        require_dtype(x, FLOAT32)
    require(gate.tensor.dims == value.tensor.dims, "the operands' shapes may differ")
    activation = op.Swish if root.op == "SwiGLU" else op.Gelu
    return op.Mul(activation(gate, **root.attrs), value)
