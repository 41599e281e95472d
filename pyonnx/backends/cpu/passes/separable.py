"""The expanding and the depthwise convolution of an inverted residual block, as one kernel."""

from __future__ import annotations

from pyonnx.ir import Node, Value
from pyonnx.ops.core.builder import fused
from pyonnx.passes.fusions import facts
from pyonnx.passes.patterns import any_of, const
from pyonnx.passes.rewriter import fusion, require

_CONVS = ("Conv", "pyonnx.Conv")


@fusion(lambda x: any_of(_CONVS, any_of(_CONVS, x, const("first_w")).named("first"), const("w")))
def conv_pair(x: Value, first_w: Value, first: Node, w: Value, root: Node) -> Value | None:
    expanding, depthwise = first_w.tensor.dims, w.tensor.dims
    if len(depthwise) not in (3, 4) or expanding[2:] != (1,) * (len(depthwise) - 2):
        return None
    if depthwise[:2] != (root.attrs["group"], 1) or depthwise[0] != expanding[0]:
        return None
    for value in (x, first_w, w):
        facts.require_dtype(value, facts.FLOAT32)
    attrs = first.attrs
    require(
        attrs["group"] == 1 and first.input(3) is None, "the first Conv has groups or a residual"
    )
    require(not facts.has_strides_or_pads(first), "the first Conv has strides or pads")
    require(set(root.attrs["dilations"] or [1]) <= {1, 2}, "the second Conv is widely dilated")
    require(
        facts.size(expanding[0], "the width") >= facts.size(expanding[1], "the width"),
        "the first Conv narrows, so its result is cheaper to store than to repeat in part",
    )
    inputs = x, w, root.input(2), root.input(3), first_w, first.input(2)
    return fused.ConvPair(*inputs, first_activation=attrs.get("activation"), **root.attrs)
