"""The graph representation that formats produce, passes rewrite and the runtime lowers."""

from pyonnx.ir.graph import Graph, Node, Value, constant
from pyonnx.ir.model import Model, Port
from pyonnx.ir.symbolic import Dim
from pyonnx.ir.types import (
    Array,
    DType,
    MapType,
    OptionalType,
    SequenceType,
    TensorType,
    Type,
    Unknown,
)

__all__ = [
    "Array",
    "DType",
    "Dim",
    "Graph",
    "MapType",
    "Model",
    "Node",
    "OptionalType",
    "Port",
    "SequenceType",
    "TensorType",
    "Type",
    "Unknown",
    "Value",
    "constant",
]
