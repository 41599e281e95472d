"""Matrix products on dot-product instructions: of 8-bit codes, and of narrowed float32."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from pyonnx.backends.cpu.kernels.matmul._block_gemm import BlockDotMatMul
from pyonnx.backends.cpu.kernels.matmul._dot_gemm import DotMatMul, IntegerMatMul, ScaledMatMul
from pyonnx.backends.cpu.kernels.matmul._dot_packing import DotWeights, Kernel, dot_kernels
from pyonnx.backends.cpu.kernels.matmul._dynamic_codes import DynamicQuantize
from pyonnx.backends.cpu.lowering.operands import CODES, activate, code_constant
from pyonnx.backends.cpu.lowering.products import (
    all_matrices,
    constant_blocks,
    constant_columns,
    is_unscaled,
    packed_blocks,
    side_by_side,
)
from pyonnx.backends.cpu.lowering.registry import Native, Target, algorithm, lowering
from pyonnx.ir import Array, Node, Value
from pyonnx.ir.storage import release_pages

for _kernel_name in "vnni", "i8mm", "dotprod":  # The int8 kernels that others can stand in for.
    algorithm(_kernel_name)

# Below these sizes, encoding the rows and scaling the sums cost what dot products save.
SHALLOWEST, NARROWEST = 64, 32


def kernel_for(precision: str | None, target: Target) -> Kernel | None:
    """The best that this processor has for a precision. There is always one for int8."""
    usable = (k for k in dot_kernels() if k.is_native and k.name not in target.disabled)
    return next((kernel for kernel in usable if kernel.precision == precision), None)


def integer_kernel(target: Target) -> Kernel:
    kernel = kernel_for("int8", target)
    assert kernel is not None
    return kernel


def dot_weights(
    pieces: Sequence[Array],
    target: Target,
    kernel: Kernel,
    *,
    zero_points: Array | None = None,
    scales: Array | None = None,
    rectified: bool = False,
) -> DotWeights:
    """As `packed`. The options are those of DotWeights, for pieces that hold codes."""
    given = {"zero_points": zero_points, "scales": scales}
    vectors = {name: vector for name, vector in given.items() if vector is not None}

    def pack() -> DotWeights:
        arrays = [p if p.dtype in CODES else p.astype(np.float32, copy=False) for p in pieces]
        weights = DotWeights(
            kernel, arrays, target.weights.allocate, target.threads, rectified=rectified, **vectors
        )
        for piece in pieces:
            release_pages(piece)
        return weights

    contents = ((name, v.dtype, v.shape, v.tobytes()) for name, v in vectors.items())
    return target.weights.once(pieces, (kernel.name, pieces[0].dtype, *contents), pack)


def narrowed_weights(pieces: Sequence[Array], target: Target, kernel: Kernel) -> DotWeights | None:
    """Floats in the kernel's precision; None if that is int8, and one of them is not finite."""
    weights = dot_weights(pieces, target, kernel)
    return weights if weights.scales is None or np.isfinite(weights.scales).all() else None


@lowering("MatMul", "pyonnx.MatMul", "Gemm", preferred=True)
def narrow_matmul(node: Node, target: Target) -> Native | None:
    attrs = node.attrs
    if not (kernel := kernel_for(node.precision, target)) or not is_unscaled(node):
        return None
    pieces = _as_group(node, constant_columns(node))
    if not pieces or pieces[0].shape[1] < SHALLOWEST:
        return None
    if sum(piece.shape[2] for piece in pieces) < NARROWEST:
        return None
    if (weights := narrowed_weights(pieces, target, kernel)) is None:
        return None
    step = DotMatMul(weights, node.op == "Gemm", attrs.get("transA", 0))
    return Native(step, (1,), f"{node.precision} {activate(step, attrs.get('activation'))}".strip())


@lowering("MatMul", "pyonnx.MatMul", preferred=True)
def block_dot_matmul(node: Node, target: Target) -> Native | None:
    """Only where the file allows it, and the processor multiplies bytes."""
    source, kernel = constant_blocks(node), integer_kernel(target)
    if source is None or not source.attrs["allows_int8"] or source.attrs["bits"] != 4:
        return None
    if not kernel.multiplies_bytes:
        return None
    step = BlockDotMatMul(packed_blocks(source, target), kernel)
    return Native(step, (1,), activate(step, node.attrs.get("activation")))


@lowering("pyonnx.ScaledMatMul")
def scaled_matmul(node: Node, target: Target) -> Native | None:
    pieces = _as_group(node, _code_columns(node.inputs[1]))
    scales, zero_points = _vector(node, 6), _vector(node, 7)
    if not pieces or scales is None or zero_points is None:
        return None
    kernel = integer_kernel(target)
    step = ScaledMatMul(dot_weights(pieces, target, kernel, zero_points=zero_points, scales=scales))
    return Native(step, (1, 6, 7), activate(step, node.attrs.get("activation")))


@lowering("DynamicQuantizeLinear")
def dynamic_quantize(node: Node, target: Target) -> Native:
    return Native(DynamicQuantize())


@lowering("MatMulInteger")
def matmul_integer(node: Node, target: Target) -> Native | None:
    return _integer_product(node, target, (2, 1, 3), None, np.dtype(np.int32))


@lowering("QLinearMatMul")
def qlinear_matmul(node: Node, target: Target) -> Native | None:
    return _requantized_product(node, target, y_scale_at=6)


@lowering("com.microsoft.QGemm")
def qgemm(node: Node, target: Target) -> Native | None:
    offsets = _vector(node, 6)
    if offsets is None or offsets.dtype != np.int32:
        return None
    options = {"offsets": offsets, "is_gemm": True, "transpose_a": node.attrs["transA"]}
    return _requantized_product(node, target, y_scale_at=7, **options)


def _requantized_product(
    node: Node, target: Target, y_scale_at: int, **options: Any
) -> Native | None:
    """A and B, each followed by its scale and zero point. Without a scale, Y is float32."""
    a_scale, b_scale = _scalar(node, 1), _vector(node, 4)
    if a_scale is None or b_scale is None or not a_scale.dtype == b_scale.dtype == np.float32:
        return None
    with np.errstate(all="ignore"):
        scales = node.attrs.get("alpha", 1) * a_scale * b_scale
        if not any(node.inputs[y_scale_at:]):
            return _integer_product(node, target, (2, 3, 5), scales, scales.dtype, **options)
        y_scale, y_zero_point = _scalar(node, y_scale_at), _scalar(node, y_scale_at + 1)
        if y_scale is None or y_zero_point is None:
            return None
        if y_scale.dtype != np.float32 or y_zero_point.dtype not in CODES:
            return None
        scales = scales / y_scale
    options["zero_point"] = int(y_zero_point)
    return _integer_product(node, target, (2, 3, 5), scales, y_zero_point.dtype, **options)


def _integer_product(
    node: Node,
    target: Target,
    positions: tuple[int, int, int],
    scales: Array | None,
    dtype: np.dtype[Any],
    **options: Any,
) -> Native | None:
    """B is absorbed if it is a constant matrix, and the step is sure to take the other inputs.

    `positions` are those of A's zero point, B and B's zero point among the inputs.
    """
    a_zero_point, b, b_zero_point = map(node.input, positions)
    pieces = _as_group(node, _code_columns(b)) if _are_alike(b, b_zero_point) else []
    zero_points = _vector(node, positions[2])
    kernel = integer_kernel(target)
    if pieces and zero_points is not None and _are_plain_codes(node.inputs[0], a_zero_point):
        weights = dot_weights(pieces, target, kernel, zero_points=zero_points, scales=scales)
        return Native(IntegerMatMul(weights, positions, dtype, **options), (positions[1],))
    if options.get("is_gemm") or (scales is not None and scales.size != 1):
        return None
    scale = 1.0 if scales is None else scales.item()
    return Native(IntegerMatMul(kernel, positions, dtype, scale=scale, **options))


def _are_plain_codes(codes: Value | None, zero_point: Value | None) -> bool:
    """Whether these are known to be 8-bit codes that all have one zero point."""
    if codes is None or (dtype := codes.tensor.dtype) is None or dtype not in CODES:
        return False
    return zero_point is None or (
        zero_point.tensor.shape in ((), (1,)) and zero_point.tensor.dtype == dtype
    )


def _are_alike(codes: Value | None, zero_point: Value | None) -> bool:
    return not (codes and zero_point) or codes.tensor.dtype == zero_point.tensor.dtype


def _code_columns(value: Value | None) -> list[Array]:
    """As `constant_columns`, for 8-bit codes."""
    return all_matrices([code_constant(part) for part in side_by_side(value)])


def _as_group(product: Node, pieces: list[Array]) -> list[Array]:
    """The pieces of B as [1, k, columns]; none if a Gemm's transposition would stack them."""
    if product.attrs.get("transB"):
        return [pieces[0].T[None]] if len(pieces) == 1 else []
    return [piece[None] for piece in pieces]


def _vector(node: Node, position: int) -> Array | None:
    """A constant input with one element, or one for each column. An omitted one is zero."""
    value = node.input(position)
    array = np.zeros((), np.int32) if value is None else value.constant
    return array if array is not None and array.ndim <= 1 else None


def _scalar(node: Node, position: int) -> Array | None:
    array = _vector(node, position) if node.input(position) else None
    return array.reshape(()) if array is not None and array.size == 1 else None
