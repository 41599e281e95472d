"""MatMul and Gemm."""

from __future__ import annotations

import numpy as np

from pyonnx.backends.cpu.kernels.matmul._gemm import MatMul, PackedMatMul
from pyonnx.backends.cpu.kernels.matmul._packing import Packed
from pyonnx.backends.cpu.lowering.operands import activate
from pyonnx.backends.cpu.lowering.packing import packed, weights_in
from pyonnx.backends.cpu.lowering.registry import Native, Target, lowering
from pyonnx.ir import Array, Node, Value
from pyonnx.ir.storage import release_pages
from pyonnx.ops.microsoft.block_quantized import block_parameters


@lowering("MatMul", "pyonnx.MatMul")
def matmul(node: Node, target: Target) -> Native:
    pieces = [piece[None] for piece in constant_columns(node)]
    step = PackedMatMul(packed(pieces, target, node.precision)) if pieces else MatMul()
    return Native(step, (1,) if pieces else (), activate(step, node.attrs.get("activation")))


@lowering("MatMul", "pyonnx.MatMul", preferred=True)
def block_matmul(node: Node, target: Target) -> Native | None:
    if not (source := constant_blocks(node)):
        return None
    step = PackedMatMul(packed_blocks(source, target))
    activation = activate(step, node.attrs.get("activation"))
    return Native(step, (1,), f"{source.attrs['bits']}-bit {activation}")


@lowering("Gemm")
def gemm(node: Node, target: Target) -> Native | None:
    """C takes the place of the residual, since it may have any shape that broadcasts."""
    attrs, b = node.attrs, weights_in(node, node.inputs[1])
    if not is_unscaled(node):
        return None
    if b is None or b.ndim != 2:
        return Native(MatMul(True, attrs["transA"], attrs["transB"]))
    weights = packed([(b.T if attrs["transB"] else b)[None]], target, node.precision)
    return Native(PackedMatMul(weights, True, attrs["transA"]), (1,))


def is_unscaled(product: Node) -> bool:
    """Whether a Gemm's alpha and beta have no effect. A MatMul has neither."""
    attrs = product.attrs
    return bool(attrs.get("alpha", 1) == 1 and (attrs.get("beta", 1) == 1 or not product.input(2)))


def constant_columns(product: Node) -> list[Array]:
    """A product's constant matrix, or the ones that a Concat lays side by side; else nothing."""
    return all_matrices([weights_in(product, part) for part in side_by_side(product.inputs[1])])


def all_matrices(arrays: list[Array | None]) -> list[Array]:
    """The arrays if each is a matrix; else nothing."""
    pieces = [array for array in arrays if array is not None and array.ndim == 2]
    return pieces if len(pieces) == len(arrays) else []


def side_by_side(matrix: Value | None) -> list[Value | None]:
    """The parts of a Concat of columns, or else the matrix alone."""
    node = matrix.producer if matrix else None
    joined = node is not None and node.op == "Concat" and node.attrs["axis"] in (1, -1)
    return list(node.inputs) if node and joined else [matrix]


def constant_blocks(product: Node) -> Node | None:
    """The BlockWeights that a product multiplies by, if its operands are constant."""
    source = product.inputs[1].producer if product.inputs[1] else None
    if source is None or source.op != "pyonnx.BlockWeights":
        return None
    return source if all(value and value.constant is not None for value in source.inputs) else None


def packed_blocks(source: Node, target: Target) -> Packed:
    arrays = [value.constant for value in source.inputs if value and value.constant is not None]
    layout = [source.attrs[name] for name in ("K", "N", "bits", "block_size")]
    return target.weights.once(arrays, tuple(layout), lambda: _blocks(arrays, target, *layout))


def _blocks(arrays: list[Array], target: Target, k: int, n: int, bits: int, block: int) -> Packed:
    """Each column's blocks as the rows of 32-bit words that csrc/tiles.h describes."""
    codes, scales, *given = arrays
    parameters = block_parameters(
        codes, scales, next(iter(given), None), rows=n, depth=k, bits=bits, block_size=block
    )
    header = [row.astype(np.float32)[..., None] for row in parameters[: 1 + len(given)]]
    words = np.ascontiguousarray(codes).reshape(n, -(-k // block), -1).view(np.uint32)
    rows = np.concatenate([*(row.view(np.uint32) for row in header), words], axis=-1)
    matrix = rows.reshape(1, n, -1).swapaxes(1, 2).view(np.float32)
    weights = Packed([matrix], target.weights.allocate, target.threads)
    weights.read_as_blocks(k, bits, block, bool(given))
    release_pages(codes)
    return weights
