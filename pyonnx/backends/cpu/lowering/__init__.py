"""From nodes to native steps. Every module in this package is found, and fills `LOWERINGS`."""

from pyonnx.backends.cpu.lowering.half_storage import storage_name, with_storage
from pyonnx.backends.cpu.lowering.registry import (
    ALGORITHMS,
    LOWERINGS,
    MOST_AXES,
    Target,
    switch_name,
)
from pyonnx.errors import MISFITS, warn_if_fault
from pyonnx.ir import Node, TensorType
from pyonnx.runtime.backend import Lowered

__all__ = ["LOWERINGS", "Target", "lower", "switch_names"]

_RARE = ("features", "forest", "predictors", "recurrent", "sampling", "text")

LOWERINGS.fill(__name__, __path__, _RARE)


def lower(node: Node, target: Target) -> Lowered | None:
    if any(x and len(x.tensor.shape or ()) > MOST_AXES for x in node.inputs):
        return None  # A step would decline it, and NumPy then lack the weights that were packed.
    known = LOWERINGS.whole() if _has_rare_lowering(node) else LOWERINGS
    for function in known.get(node.op, ()):
        try:
            native = None if switch_name(function) in target.disabled else function(node, target)
        except MISFITS as error:
            warn_if_fault(error, f"{switch_name(function)} for {node.describe()}")
            continue  # An invalid attribute, which the NumPy form will name if the node runs.
        if native is not None:
            kernel = f"{type(native.step).__name__} {native.detail}{storage_name(node)}"
            return Lowered(with_storage(node, native.step), kernel, native.absorbed)
    return None


def _has_rare_lowering(node: Node) -> bool:
    """Whether it is one of the nodes of a common operator that a rare module serves."""
    x = node.input(0)
    reads_strings = x is not None and isinstance(x.type, TensorType) and x.type.dtype == object
    return reads_strings or node.op == "Sum"


def switch_names() -> list[str]:
    functions = (function for known in LOWERINGS.values() for function in known)
    return [*dict.fromkeys(map(switch_name, functions)), *ALGORITHMS]
