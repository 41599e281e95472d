"""Elementwise operators, alone or in chains. Each chain becomes one generated shader."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from pyonnx.backends.gpu.kernels.expressions import OPS, Formula, Term
from pyonnx.backends.gpu.kernels.registry import ALL, kernel
from pyonnx.backends.gpu.tensors import (
    ALL_DTYPES,
    Declined,
    Known,
    Shape,
    Tensor,
    require,
    shader_axes,
)
from pyonnx.backends.gpu.trace import Trace, groups_for
from pyonnx.ir import DType, Node
from pyonnx.ops.core.common import normal_axis
from pyonnx.ops.fused.chains import Link

Operand: TypeAlias = Tensor | Known | np.generic


def evaluate(
    trace: Trace,
    inputs: Sequence[Operand],
    write: Callable[..., Term],
    *,
    shape: Shape | None = None,
    order: Sequence[int] | None = None,
    is_result: bool = True,
) -> Tensor:
    """Run `write(formula, *terms)` over inputs that broadcast.

    The result lies in memory as its largest input does, unless it is given an `order`. Only the
    node's own result may be narrowed; an intermediate has `is_result=False`.
    """
    formula, terms, tensors = Formula(), [], dict[str, Tensor]()
    shape = np.broadcast_shapes(*(x.shape for x in inputs)) if shape is None else shape
    for x in inputs:
        if isinstance(x, np.generic):
            terms.append(formula.scalar(x, x.dtype))
        elif isinstance(x, Known) and x.is_constant and x.array.size == 1:
            terms.append(formula.scalar(x.array.item(), x.dtype))
        else:
            terms.append(Term(f"v{len(tensors)}", x.dtype))
            tensors[f"x{len(tensors)}"] = trace.tensor(x).broadcast(shape)
    last = write(formula, *terms)
    if order is None:
        order = max(tensors.values(), key=_moving_axes).order if tensors else range(len(shape))
    y = (trace.result if is_result else trace.empty)(shape, last.dtype, order)

    strides = {f"{name}_strides": x.strides for name, x in tensors.items()}
    parameters = shader_axes({"sizes": shape, "y_strides": y.strides, **strides}, order)
    del parameters["y_strides"]  # It is dense, so the shader needs none.
    parameters |= {"count": y.size, **formula.parameters}
    trace.launch(
        "elementwise",
        groups_for(groups_for(y.size, 4)),
        tensors,
        {"y": y},
        parameters,
        wide=True,
        may_fault=formula.may_fault,
        links="\n".join([*formula.lines, f"    put_y(first, {last.name}, 4);"]),
        **_loads(tensors),
    )
    return y


def _moving_axes(x: Tensor) -> int:
    return sum(size > 1 and stride != 0 for size, stride in zip(x.shape, x.strides))


def _loads(tensors: dict[str, Tensor]) -> dict[str, Any]:
    """The lines of `elementwise.wgsl` that read four elements of each tensor."""
    declarations, runs, scattered = [], [], []
    for index, (x, tensor) in enumerate(tensors.items()):
        start, step = f"locate(start, p.{x}_strides)", f"p.{x}_strides.low.x"
        declarations.append(f"    var v{index}: {'vec4i' if tensor.element == 'i32' else 'vec4f'};")
        runs.append(f"        v{index} = {x}_run({start}, {step}, 4);")
        scattered.append(
            f"            v{index} = vec4(v{index}.yzw, {x}(locate(place, p.{x}_strides)));"
        )
    texts = {"declarations": declarations, "runs": runs, "scattered": scattered}
    return {name: "\n".join(lines) for name, lines in texts.items()}


def copy(trace: Trace, x: Tensor, order: Sequence[int] | None = None) -> Tensor:
    """Without gaps, in C order or in this one."""
    order = range(x.ndim) if order is None else order
    return evaluate(trace, [x], lambda _, term: term, order=order, is_result=False)


def zeroed(trace: Trace, shape: Sequence[int], dtype: DType) -> Tensor:
    """In C order, and written anew by each run."""
    zero = dtype.type(0)
    return evaluate(trace, [zero], lambda _, term: term, shape=tuple(shape), is_result=False)


def apply(trace: Trace, op: str, *inputs: Operand, **attrs: Any) -> Tensor:
    """One operator, for another kernel's own use."""
    return evaluate(trace, inputs, lambda f, *terms: f.of(op, *terms, **attrs), is_result=False)


def _follow(formula: Formula, inputs: Sequence[Term], links: Sequence[Link]) -> Term:
    terms = list(inputs)
    for op, operands, attrs in links:
        terms.append(formula.apply(op, [None if i is None else terms[i] for i in operands], attrs))
    return terms[-1]


def _refusal(node: Node) -> str:
    inputs = [value for value in node.inputs if value is not None]
    types = [value.tensor.dtype for value in inputs]
    terms = [Term("x", dtype) for dtype in types if dtype is not None]
    links = node.attrs.get("links") or [_link(node.op, node.inputs, node.attrs)]
    try:
        if len(terms) == len(inputs):
            _follow(Formula(), terms, links)
    except Declined:
        return "the GPU's kernel doesn't take or give these types"
    return ""


def _link(op: str, inputs: Sequence[object], attrs: Any) -> Link:
    numbers = iter(range(len(inputs)))
    return Link(op, tuple(None if x is None else next(numbers) for x in inputs), attrs)


@kernel("pyonnx.Elementwise", dtypes=ALL_DTYPES, as_known=ALL, refusal=_refusal)
def elementwise(trace: Trace, *inputs: Tensor | Known, links: Sequence[Link]) -> Tensor:
    return evaluate(trace, inputs, lambda formula, *terms: _follow(formula, terms, links))


def _declare(op: str) -> None:
    @kernel(op, dtypes=ALL_DTYPES, as_known=ALL, refusal=_refusal)
    def elementwise(trace: Trace, *inputs: Tensor | Known | None, **attrs: Any) -> Tensor:
        given, links = [x for x in inputs if x is not None], [_link(op, inputs, attrs)]
        require(op != "Clip" or all(set(bound.shape) <= {1} for bound in given[1:]))
        shape = given[0].shape if op in ("Clip", "PRelu") else None
        return evaluate(trace, given, lambda f, *terms: _follow(f, terms, links), shape=shape)


for _op in OPS:
    _declare(_op)


@kernel("Mean")
def mean(trace: Trace, *inputs: Tensor) -> Tensor:
    def write(f: Formula, count: Term, *terms: Term) -> Term:
        return f.of("Div", f.of("Sum", *terms), count)

    return evaluate(trace, [np.float32(len(inputs)), *inputs], write)


def along(vector: Tensor, x: Tensor, axis: int) -> Tensor:
    """A value for each place on an axis of `x`, made to broadcast against it."""
    axis = normal_axis(axis, x.ndim)
    require(vector.shape == x.shape[axis : axis + 1])
    spare = x.ndim - axis - 1
    return vector.view((*vector.shape, *[1] * spare), (*vector.strides, *[0] * spare))
