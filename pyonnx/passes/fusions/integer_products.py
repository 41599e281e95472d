"""Integer products that are scaled back to float32, as dynamic quantisation writes them."""

from __future__ import annotations

import numpy as np

from pyonnx.ir import Array, Node, Value, constant
from pyonnx.ops.core.builder import fused
from pyonnx.passes.fusions import facts
from pyonnx.passes.fusions.facts import BYTES, FLOAT32, operand
from pyonnx.passes.patterns import Pattern, const, like
from pyonnx.passes.rewriter import Refusal, fusion, require


def _scaled_sums(a: Pattern, a_scale: Pattern) -> Pattern:
    sums = like.Cast(like.MatMulInteger(a, const("b")).named("product"))
    return sums * ((a_scale * const("b_scale")).shared() | const("b_scale") | a_scale)


def _for_columns(parameter: Value, product: Node, role: str) -> Array:
    columns = operand(product, 1).tensor.dims[1:]
    rank = parameter.tensor.rank
    dims = columns if rank <= 1 else product.output.tensor.dims
    vector = facts.along_axis(parameter, dims, len(dims) - 1)
    if vector is None:
        raise Refusal(f"{role} is not a constant for each column")
    return vector


@fusion(_scaled_sums)
def scaled_matmul(
    a: Value,
    b: Value,
    product: Node,
    root: Node,
    a_scale: Value | None = None,
    b_scale: Value | None = None,
) -> Value:
    """Cast(MatMulInteger(a, b)) * (a_scale * b_scale), where either scale may be missing."""
    facts.require_dtype(root.output, FLOAT32)
    facts.require_dtype(a, BYTES)
    facts.require_dtype(b, BYTES)
    matrix, a_zero_point, b_zero_point = facts.array(b, "B"), product.input(2), product.input(3)
    require(matrix.ndim == 2 and matrix.size, "B is no matrix")
    for value, dtype in (a_scale, np.dtype(np.float32)), (a_zero_point, a.tensor.dtype):
        is_scalar = value is None or (
            value.tensor.dims in ((), (1,)) and value.tensor.dtype == dtype
        )
        require(is_scalar, "A has more than one scale or zero point")
    one = constant(np.float32(1))
    scales = _for_columns(b_scale or one, product, "B's scale")
    b_zero_point = b_zero_point or constant(np.zeros((), matrix.dtype))
    zero_points = _for_columns(b_zero_point, product, "B's zero point")
    return fused.ScaledMatMul(a, b, None, None, a_scale or one, a_zero_point, scales, zero_points)
