"""Products of matrices."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from pyonnx.backends.gpu.kernels.elementwise import apply, evaluate
from pyonnx.backends.gpu.kernels.expressions import Formula, Term
from pyonnx.backends.gpu.kernels.movement import as_rows, output_shape, reshape
from pyonnx.backends.gpu.kernels.multiplying import (
    Finish,
    Left,
    Right,
    column_runs,
    in_vectors,
    multiply,
    weights,
)
from pyonnx.backends.gpu.kernels.reductions import reduce
from pyonnx.backends.gpu.kernels.registry import kernel, unless_constant
from pyonnx.backends.gpu.tensors import Known, Shape, Tensor, require
from pyonnx.backends.gpu.trace import Trace
from pyonnx.ir import Array, Node
from pyonnx.ops.fused.layers import Activation
from pyonnx.ops.math.einsum import parse_equation
from pyonnx.ops.microsoft.block_quantized import block_parameters


def finished_apart(trace: Trace, y: Tensor, finish: Finish) -> Tensor:
    """For what an epilogue can't add, such as a residual that is larger than the product."""

    def write(formula: Formula, *terms: Term) -> Term:
        return formula.activate(formula.of("Sum", *terms), finish.activation)

    return evaluate(trace, [y, *filter(None, finish.added)], write)


def fits(finish: Finish, shape: Shape) -> bool:
    """Whether what it adds broadcasts to a product of this shape."""
    return np.broadcast_shapes(shape, *(x.shape for x in finish.added if x)) == shape


def _product(trace: Trace, a: Tensor, b: list[Right], finish: Finish) -> Tensor:
    """Of operands with two axes or more."""
    *batch, depth, _ = b[0].tensor.shape
    require(a.shape[-1] == depth)
    columns = sum(part.tensor.shape[-1] for part in b)
    shape = (*np.broadcast_shapes(a.shape[:-2], tuple(batch)), a.shape[-2], columns)
    if not fits(finish, shape):
        return finished_apart(trace, _product(trace, a, b, Finish()), finish)
    result = y = trace.empty(shape)
    if not batch:  # All of A's rows make one matrix.
        residual = finish.residual and as_rows(trace, finish.residual.broadcast(shape))
        bias = finish.bias and as_rows(trace, finish.bias)
        finish = Finish(bias, residual, finish.activation)
        a, y = as_rows(trace, a), as_rows(trace, y)
    multiply(trace, Left.of(a), b, y, finish, trace.hints.is_static)
    trace.flops += 2.0 * y.size * depth
    return result


@kernel("MatMul", "pyonnx.MatMul", as_known=(1,))
def matmul(
    trace: Trace,
    a: Tensor,
    b: Tensor | Known,
    bias: Tensor | None = None,
    residual: Tensor | None = None,
    *,
    activation: Activation | None = None,
) -> Tensor:
    finish = Finish(bias, residual, activation)
    require(a.shape and b.shape)
    if a.ndim > 1 and len(b.shape) > 1:
        return _product(trace, a, weights(trace, b, "matrix", lambda x: x), finish)
    shape = output_shape("MatMul", a, b.array if isinstance(b, Known) else b)
    matrix = b.shape if len(b.shape) > 1 else (*b.shape, 1)
    right = weights(trace, b, "matrix", lambda x: reshape(trace, x, matrix))
    left = as_rows(trace, a) if a.ndim == 1 else a
    y = reshape(trace, _product(trace, left, right, Finish()), shape)
    return finished_apart(trace, y, finish) if any(finish) else y


@kernel("Gemm", as_known=(1,))
def gemm(
    trace: Trace,
    a: Tensor,
    b: Tensor | Known,
    c: Tensor | None = None,
    *,
    alpha: float,
    beta: float,
    transA: int,
    transB: int,
) -> Tensor:
    require(a.ndim >= len(b.shape) == 2)
    a = a.moved(-1, -2) if transA else a
    axes = (1, 0) if transB else (0, 1)
    right = weights(trace, b, "transposed" if transB else "matrix", lambda x: x.transpose(axes))
    if c is not None:
        c.broadcast((*a.shape[:-1], b.shape[axes[1]]))  # Only a check.
        if beta != 1:
            c = apply(trace, "Mul", c, np.float32(beta)) if beta else None
    if alpha == 1:
        return _product(trace, a, right, Finish(residual=c))
    y = apply(trace, "Mul", _product(trace, a, right, Finish()), np.float32(alpha))
    return apply(trace, "Add", y, c) if c else y


def _unless_plain(node: Node) -> str:
    is_plain = not (node.attrs["transBatchA"] or node.attrs["transBatchB"])
    return "" if is_plain else "the GPU's kernel doesn't transpose batches"


@kernel("com.microsoft.FusedMatMul", refusal=_unless_plain)
def fused_matmul(
    trace: Trace, a: Tensor, b: Tensor, *, alpha: float, transA: int, transB: int
) -> Tensor:
    a, b = (
        x.moved(-1, -2) if swaps and x.ndim > 1 else x for x, swaps in ((a, transA), (b, transB))
    )
    y = matmul(trace, a, b)
    return y if alpha == 1 else apply(trace, "Mul", y, np.float32(alpha))


def _unless_constant_blocks(node: Node) -> str:
    if node.input(4) is not None or node.attrs["weight_prepacked"]:
        return "the GPU's kernel takes no g_idx, nor weights that were packed for another engine"
    return unless_constant(1, 2, 3)(node)


@kernel("com.microsoft.MatMulNBits", on_host=(1, 2, 3), refusal=_unless_constant_blocks)
def matmul_n_bits(
    trace: Trace,
    a: Tensor,
    codes: Array,
    scales: Array,
    zero_points: Array | None = None,
    g_idx: None = None,
    bias: Tensor | None = None,
    *,
    K: int,
    N: int,
    bits: int,
    block_size: int,
) -> Tensor:
    """The codes stay packed, and are turned so that neighbouring threads read neighbours."""

    def pack() -> list[Right]:
        layout = {"rows": N, "depth": K, "bits": bits, "block_size": block_size}
        steps, zeros = block_parameters(codes, scales, zero_points, **layout)
        words = np.array(codes, order="C").reshape(N, -1).view(np.uint32)

        def turned(matrix: Array, element: str) -> Tensor:
            return trace.constant(in_vectors(matrix.T), element)

        parts = []
        for run in column_runs(trace, N, words[0].nbytes):
            packed = turned(words[run], "u32")
            offsets = None if zero_points is None else turned(zeros[run].astype(np.float32), "f32")
            matrix = packed.view((K, run.stop - run.start), packed.strides)
            parts.append(Right(matrix, True, bits, block_size, turned(steps[run], "f32"), offsets))
        return parts

    require(codes.size and codes.dtype == np.uint8 and a.ndim and (not bias or bias.shape == (N,)))
    y = _product(trace, as_rows(trace, a), trace.once_for_step("packed", pack), Finish(bias))
    return reshape(trace, y, (*a.shape[:-1], N))


@kernel("Einsum")
def einsum(trace: Trace, *operands: Tensor, equation: str) -> Tensor:
    """The operands are contracted in turn, each pair as one batch of products."""
    shape = output_shape("Einsum", *operands, equation=equation)
    inputs, output = parse_equation(equation, [x.ndim for x in operands])
    x, labels = _distinct(operands[0], inputs[0])
    for index in range(1, len(operands)):
        kept = {*output, *(label for later in inputs[index + 1 :] for label in later)}
        x, labels = _contract(trace, (x, labels), _distinct(operands[index], inputs[index]), kept)
    x, labels = _summed(trace, x, labels, set(output))
    return reshape(trace, x.transpose([labels.index(n) for n in output if n in labels]), shape)


def _distinct(x: Tensor, labels: Any) -> tuple[Tensor, list[str]]:
    """With a diagonal for each repeated label, and without axes of size one."""
    sizes = {label: size for label, size in zip(labels, x.shape) if size != 1}
    strides = [sum(s for own, s in zip(labels, x.strides) if own == label) for label in sizes]
    require(all(sizes.get(label, 1) == size for label, size in zip(labels, x.shape)))
    return x.view(list(sizes.values()), strides), list(sizes)


def _summed(trace: Trace, x: Tensor, labels: list[str], kept: set[str]) -> tuple[Tensor, list[str]]:
    axes = [axis for axis, label in enumerate(labels) if label not in kept]
    if not axes:
        return x, labels
    shape = [size for axis, size in enumerate(x.shape) if axis not in axes]
    return reshape(trace, reduce(trace, "sum", x, axes), shape), [n for n in labels if n in kept]


def _contract(
    trace: Trace, left: tuple[Tensor, list[str]], right: tuple[Tensor, list[str]], kept: set[str]
) -> tuple[Tensor, list[str]]:
    a, a_labels = _summed(trace, *left, kept.union(right[1]))
    b, b_labels = _summed(trace, *right, kept.union(a_labels))
    sizes = dict(zip((*a_labels, *b_labels), (*a.shape, *b.shape)))
    batch = [label for label in a_labels if label in b_labels and label in kept]
    inner = [label for label in a_labels if label not in kept]
    rows = [label for label in a_labels if label not in b_labels]
    columns = [label for label in b_labels if label not in a_labels]

    def matrices(x: Tensor, labels: list[str], *sides: list[str]) -> Tensor:
        x = x.transpose([labels.index(label) for group in (batch, *sides) for label in group])
        lengths = (math.prod(sizes[label] for label in side) for side in sides)
        return reshape(trace, x, (*x.shape[: len(batch)], *lengths))

    y = matmul(trace, matrices(a, a_labels, rows, inner), matrices(b, b_labels, inner, columns))
    labels = [*batch, *rows, *columns]
    return reshape(trace, y, [sizes[label] for label in labels]), labels
