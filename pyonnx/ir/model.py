"""A graph with its interface and metadata."""

from __future__ import annotations

from dataclasses import dataclass, field

from pyonnx.ir.graph import Graph
from pyonnx.ir.types import Array, Type


@dataclass(frozen=True)
class Port:
    """An input or output as the file declares it. A named dimension is a `symbol`."""

    name: str
    type: Type
    doc: str = ""


@dataclass
class Model:
    """`inputs` and `outputs` run parallel to the graph's, and outlast any renaming of values."""

    graph: Graph
    inputs: list[Port]
    outputs: list[Port]
    defaults: dict[str, Array] = field(default_factory=dict)  # For inputs that need no feed.
    opsets: dict[str, int] = field(default_factory=dict)  # By domain; the standard one is "".
    ir_version: int = 0
    producer_name: str = ""
    producer_version: str = ""
    domain: str = ""
    model_version: int = 0
    doc: str = ""
    graph_doc: str = ""
    metadata: dict[str, str] = field(default_factory=dict)
