"""From nodes to native steps. Importing this package registers every lowering in it."""

import importlib
import pkgutil

from pyonnx.ir import Node
from pyonnx.runtime.lowering.registry import ALGORITHMS, LOWERINGS, Native, Target, switch_name

__all__ = ["LOWERINGS", "Native", "Target", "algorithm_names", "lower"]

for _family in pkgutil.iter_modules(__path__, f"{__name__}."):
    importlib.import_module(_family.name)


def lower(node: Node, target: Target) -> Native | None:
    function = LOWERINGS.get(node.op)
    if function is None or switch_name(function) in target.disabled:
        return None
    try:
        return function(node, target)
    except (TypeError, ValueError, OverflowError):
        return None  # An invalid attribute, which the NumPy form will name if the node runs.


def algorithm_names() -> list[str]:
    """What `disable=` can turn off in the runtime. With all of it off, only NumPy forms run."""
    return [*dict.fromkeys(map(switch_name, LOWERINGS.values())), *ALGORITHMS]
