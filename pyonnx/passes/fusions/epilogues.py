"""What our kernels do to a result while it is still in registers: bias, residual, activation."""

from __future__ import annotations

import math
from typing import NamedTuple

from pyonnx.ir import Node, Value, constant
from pyonnx.ops.core.builder import build, fused
from pyonnx.ops.core.registry import FUSED, having
from pyonnx.ops.fused.layers import CLAMPS, Activation
from pyonnx.passes.fusions import digits, facts
from pyonnx.passes.fusions.facts import FLOAT32, operand, transposed
from pyonnx.passes.patterns import Pattern, any_of, const, like, scalar
from pyonnx.passes.rewriter import fusion, require

_KERNELS = ("Conv", "ConvTranspose", "MatMul")
_NAMED_CLAMPS = {bounds: name for name, bounds in CLAMPS.items()}


def _product() -> Pattern:
    ours = (f"{FUSED}.{name}" for name in (*_KERNELS, "ScaledMatMul"))
    return any_of([*_KERNELS, "Gemm", *ours]).named("product")


class _Epilogue(NamedTuple):
    bias: Value | None
    residual: Value | None
    activation: Activation | None


def _epilogue_of(product: Node) -> _Epilogue:
    facts.require_dtype(product.output, FLOAT32)
    bias, attrs = product.input(2), product.attrs
    if product.op != "Gemm":
        return _Epilogue(bias, product.input(3), attrs.get("activation"))
    require(attrs["alpha"] == 1 and (bias is None or attrs["beta"] == 1), "alpha or beta is not 1")
    require(all(operand(product, i).tensor.rank == 2 for i in (0, 1)), "an operand is no matrix")
    if bias is None:
        return _Epilogue(None, None, None)
    dims = product.output.tensor.dims
    if (vector := facts.along_axis(bias, dims, 1)) is not None:
        return _Epilogue(constant(vector, bias.name), None, None)
    require(facts.varies_only_along(bias.tensor.dims, dims, [0, 1]), "C may not fit the product")
    return _Epilogue(None, bias, None)


def _with(product: Node, epilogue: _Epilogue) -> Value:
    a, b = operand(product, 0), operand(product, 1)
    op_type, attrs = product.op_type, product.attrs
    if op_type == "Gemm":
        a, b = transposed(a) if attrs["transA"] else a, transposed(b) if attrs["transB"] else b
        op_type, attrs = "MatMul", {}
    attrs = attrs | {"activation": epilogue.activation}
    inputs = a, b, epilogue.bias, epilogue.residual, *product.inputs[4:]
    return build(f"{FUSED}.{op_type}", *inputs, **attrs)


@fusion(lambda a: like.Gemm(a, const("weights")))
def gemm_as_matmul(root: Node) -> Value:
    return _with(root, _epilogue_of(root))


def _as_bias(addend: Value, product: Node) -> Value | None:
    """A constant as a vector along the channels or columns, if it broadcasts as one."""
    dims = product.output.tensor.shape
    if addend.constant is None or not dims:
        return None
    is_matmul = product.op_type in ("MatMul", "ScaledMatMul", "Gemm")
    if is_matmul and len(operand(product, 1).tensor.shape or ()) < 2:
        return None
    vector = facts.along_axis(addend, dims, len(dims) - 1 if is_matmul else 1)
    if vector is None or not digits.suits_a_bias(vector):
        return None
    return addend if addend.constant.shape == vector.shape else constant(vector, addend.name)


@fusion(lambda addend: _product() + addend)
def product_add(product: Node, addend: Value) -> Value | None:
    epilogue = _epilogue_of(product)
    if epilogue.activation is not None or epilogue.residual is not None:
        return None
    if bias := _as_bias(addend, product):
        return None if epilogue.bias else _with(product, epilogue._replace(bias=bias))
    if addend.constant is not None and addend.constant.size == 1:
        return None
    return _with(product, epilogue._replace(residual=addend))


@fusion(lambda: any_of(having("epilogue"), _product()))
def product_activation(product: Node, root: Node) -> Value | None:
    epilogue, activation = _epilogue_of(product), Activation.of(root.op, root.attrs)
    if epilogue.activation is not None or not activation.name:
        return None
    return _with(product, epilogue._replace(activation=activation))


@fusion(
    lambda: (
        any_of(["Relu", "Clip"], _product())
        | like.Max(_product(), scalar("low"))
        | like.Min(_product(), scalar("high"))
    )
)
def product_clamp(
    product: Node, root: Node, low: float = -math.inf, high: float = math.inf
) -> Value | None:
    """Bounds of any spelling, and any number of them in a row."""
    if root.op in ("Relu", "Clip"):
        low, high = facts.bounds(root, len(product.output.tensor.shape or ()))
    require(not math.isnan(low) and not math.isnan(high), "a bound is NaN")
    epilogue = _epilogue_of(product)
    earlier = epilogue.activation or Activation("clamp", -math.inf, math.inf)
    if earlier.name != "clamp" and earlier.name not in CLAMPS:
        return None
    ends = CLAMPS.get(earlier.name, (earlier.alpha, earlier.beta))
    low, high = (min(max(end, low), high) for end in ends)
    name = _NAMED_CLAMPS.get((low, high))
    clamp = Activation(name) if name else Activation("clamp", low, high)
    return _with(product, epilogue._replace(activation=clamp))


@fusion(lambda a, b, scale: like.LayerNormalization((a + b).named("total"), scale))
def add_layer_norm(
    a: Value, b: Value, scale: Value, total: Node, root: Node
) -> dict[Value, Value] | None:
    dims, bias = total.output.tensor.dims, root.input(2)
    if not dims or root.attrs["axis"] not in (-1, len(dims) - 1):
        return None
    facts.require_dtype(a, FLOAT32)
    vectors = [scale] if bias is None else [scale, bias]
    require(all(v.tensor.dims == dims[-1:] for v in vectors), "the scale or bias is no vector")
    y, new_total = fused.AddLayerNormalization(
        a, b, scale, bias, epsilon=root.attrs["epsilon"], n_outputs=2
    )
    return {root.output: y, total.output: new_total}
