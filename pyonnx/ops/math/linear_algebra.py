"""Matrix products and determinants."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from pyonnx.ir import Array, Dim, TensorType, Value
from pyonnx.ir.symbolic import differ
from pyonnx.ops.core.builder import op
from pyonnx.ops.core.common import broadcast_dims, matmul
from pyonnx.ops.core.numerics import cast_back, check_broadcasts_to, coefficient, floats, numbers
from pyonnx.ops.core.operands import check_same_dtype
from pyonnx.ops.core.registry import operator


def _product_dims(a: Sequence[Dim], b: Sequence[Dim]) -> tuple[Dim, ...]:
    if not a or not b:
        raise ValueError("a scalar can't be a factor of a matrix product")
    inner, columns = (b[0], ()) if len(b) == 1 else (b[-2], b[-1:])
    if differ(a[-1], inner):
        raise ValueError(f"the inner sizes of the product differ: {a[-1]} and {inner}")
    return (*broadcast_dims(a[:-2], b[:-2]), *a[-2:-1], *columns)


@operator("MatMul", group="products", rows=(0,), weights=(1,))
def matrix_product(a: Array, b: Array) -> Array:
    check_same_dtype(a, b)
    _product_dims(a.shape, b.shape)
    return cast_back(matmul(numbers(a), numbers(b)), a)


@matrix_product.shape
def _(a: TensorType, b: TensorType) -> TensorType:
    return a.with_shape(*_product_dims(a.dims, b.dims))


def _scaled(x: Array, factor: float) -> Array:
    return x if factor == 1 else x * coefficient(factor, x)


def _check_gemm_rank(rank_of_b: int) -> None:
    if rank_of_b != 2:
        raise ValueError(f"B must be a matrix, but has rank {rank_of_b}")


@operator("Gemm", group="products", weights=(1,))
def gemm(
    a: Array,
    b: Array,
    c: Array | None = None,
    *,
    alpha: float = 1.0,
    beta: float = 1.0,
    transA: int = 0,
    transB: int = 0,
) -> Array:
    check_same_dtype(a, b, c)
    _check_gemm_rank(b.ndim)
    left = a.mT if transA and a.ndim > 1 else a
    y = _scaled(matrix_product(numbers(left), numbers(b.T if transB else b)), alpha)
    check_broadcasts_to("C", c, y.shape)
    return cast_back(y if c is None or beta == 0 else y + _scaled(numbers(c), beta), a)


@gemm.shape
def _(a: TensorType, b: TensorType, *_: TensorType | None, transA: int, transB: int) -> TensorType:
    left = (*a.dims[:-2], *reversed(a.dims[-2:])) if transA else a.dims
    right = b.with_rank(2).dims if b.shape is None else b.dims
    _check_gemm_rank(len(right))
    return a.with_shape(*_product_dims(left, right[::-1] if transB else right))


@gemm.before(7)
def _(
    a: Value,
    b: Value,
    c: Value,
    *,
    alpha: float = 1.0,
    beta: float = 1.0,
    transA: int = 0,
    transB: int = 0,
    broadcast: int = 0,
) -> Value:
    return op.Gemm(a, b, c, alpha=alpha, beta=beta, transA=transA, transB=transB)


def _grouped_dims(
    x: Sequence[Dim], weights: Sequence[Dim], groups: Sequence[Dim], transB: int
) -> tuple[Dim, ...]:
    if (len(x), len(weights), len(groups)) != (2, 3, 2):
        raise ValueError("the input, the weights and the group indices must have ranks 2, 3 and 2")
    if differ(x[0], groups[0]):
        raise ValueError(f"the input has {x[0]} rows, but the group indices have {groups[0]}")
    rows, columns = _product_dims(x, weights[:0:-1] if transB else weights[1:])
    return rows, groups[1], columns


@operator("GroupedMatMul")
def grouped_matmul(
    x: Array, weights: Array, groups: Array, bias: Array | None = None, *, transB: int = 0
) -> Array:
    check_same_dtype(x, weights, bias)
    _grouped_dims(x.shape, weights.shape, groups.shape, transB)
    wide, matrices = floats(x), weights.mT if transB else weights
    count, _, columns = matrices.shape
    if bias is not None and bias.shape != (count, columns):
        raise ValueError(f"the bias must have shape {[count, columns]}")
    y = np.empty((*groups.shape, columns), wide.dtype)
    for group in np.unique(groups):
        if not 0 <= group < count:
            raise IndexError(f"group index {group} is out of range for {count} groups")
        rows, slots = np.nonzero(groups == group)
        product = matmul(wide[rows], floats(matrices[group]))
        y[rows, slots] = product if bias is None else product + floats(bias[group])
    return cast_back(y, x)


@grouped_matmul.shape
def _(
    x: TensorType, weights: TensorType, groups: TensorType, *_: TensorType | None, transB: int
) -> TensorType:
    if None in (x.shape, weights.shape, groups.shape):
        return x.with_rank(3)
    return x.with_shape(*_grouped_dims(x.dims, weights.dims, groups.dims, transB))


def _batch_of_squares(dims: Sequence[Dim]) -> Sequence[Dim]:
    if len(dims) < 2 or differ(dims[-1], dims[-2]):
        raise ValueError("a determinant needs square matrices")
    return dims[:-2]


@operator("Det")
def determinant(x: Array) -> Array:
    _batch_of_squares(x.shape)
    return cast_back(np.linalg.det(floats(x)), x)


@determinant.shape
def _(x: TensorType) -> TensorType:
    return x.with_shape(*_batch_of_squares(x.dims))
