"""MatMul and Gemm."""

from __future__ import annotations

from pyonnx.ir import Array, Node, Value
from pyonnx.kernels._gemm import MatMul, PackedMatMul
from pyonnx.runtime.lowering.operands import activate, float_constant, packed
from pyonnx.runtime.lowering.registry import Native, Target, lowering


@lowering("MatMul", "pyonnx.MatMul")
def matmul(node: Node, target: Target) -> Native:
    pieces = _constant_columns(node.inputs[1])
    step = PackedMatMul(packed([p[None] for p in pieces], target)) if pieces else MatMul()
    return Native(step, (1,) if pieces else (), activate(step, node.attrs.get("activation")))


@lowering("Gemm")
def gemm(node: Node, target: Target) -> Native | None:
    """C takes the place of the residual, since it may have any shape that broadcasts."""
    attrs, b = node.attrs, float_constant(node.inputs[1])
    if attrs["alpha"] != 1 or (attrs["beta"] != 1 and node.input(2) is not None):
        return None
    if b is None or b.ndim != 2:
        return Native(MatMul(True, attrs["transA"], attrs["transB"]))
    weights = packed([(b.T if attrs["transB"] else b)[None]], target)
    return Native(PackedMatMul(weights, True, attrs["transA"]), (1,))


def _constant_columns(value: Value | None) -> list[Array]:
    """A constant matrix, or the ones that a Concat lays side by side; else nothing."""
    node = value.producer if value else None
    joined = node is not None and node.op == "Concat" and node.attrs["axis"] in (1, -1)
    arrays = [float_constant(part) for part in (node.inputs if node and joined else [value])]
    pieces = [array for array in arrays if array is not None and array.ndim == 2]
    return pieces if len(pieces) == len(arrays) else []
