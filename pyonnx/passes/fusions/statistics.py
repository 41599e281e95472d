"""Reductions that are combined with their own input, as in normalisations and Softmax."""

from __future__ import annotations

from pyonnx.ir import Node, Value
from pyonnx.passes.fusions.facts import aligned, array, axes_in
from pyonnx.passes.patterns import Pattern, any_of, like
from pyonnx.passes.rewriter import require


def restored(statistic: Pattern) -> Pattern:
    """A statistic, perhaps with its reduced axes put back. `require_lined_up` checks how."""
    reshaped = statistic | any_of(["Reshape", "Unsqueeze"], statistic)
    return reshaped | like.Expand(reshaped)


def reduced_axes(x: Value, *reductions: Node) -> tuple[int, ...]:
    """The axes of `x`, in order, that every one of these nodes reduces."""
    rank = x.tensor.rank
    found = set()
    for node in reductions:
        given = node.input(1)
        listed = [] if given is None else array(given, "the list of axes").ravel().tolist()
        if not listed and not node.attrs["noop_with_empty_axes"]:
            listed = list(range(rank))
        found.add(tuple(sorted(axes_in(listed, rank))))
    require(len(found) == 1, "its reductions are over different axes")
    axes = found.pop()
    require(axes, "no axis is reduced")
    return axes


def require_lined_up(x: Value, axes: tuple[int, ...], *statistics: Value) -> None:
    """Each element of these statistics must meet just the elements of `x` that it came from."""
    dims = x.tensor.dims
    kept = tuple(1 if axis in axes else dim for axis, dim in enumerate(dims))
    for statistic in statistics:
        require(
            aligned(statistic.tensor.dims, len(dims)) == kept,
            "keepdims or a reshape makes a statistic broadcast along other axes than it reduced",
        )
