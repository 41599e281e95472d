"""What a session tells about its model, shaped like onnxruntime's answers."""

from __future__ import annotations

from dataclasses import dataclass

from pyonnx.ir import Dim, Model, OptionalType, Port, TensorType
from pyonnx.ir.types import onnx_name


@dataclass(frozen=True)
class ValueInfo:
    """An input or output. A dimension is a size, a name, or None if the file gives neither."""

    name: str
    type: str  # As ONNX spells it, such as "tensor(float)".
    shape: list[int | str | None]


@dataclass(frozen=True)
class ModelMetadata:
    producer_name: str
    graph_name: str
    domain: str
    description: str
    graph_description: str
    version: int
    custom_metadata_map: dict[str, str]


def describe_port(port: Port) -> ValueInfo:
    tensor = port.type.element if isinstance(port.type, OptionalType) else port.type
    shape = tensor.shape if isinstance(tensor, TensorType) else None
    return ValueInfo(port.name, onnx_name(port.type), [_spell(dim) for dim in shape or ()])


def describe_model(model: Model) -> ModelMetadata:
    return ModelMetadata(
        producer_name=model.producer_name,
        graph_name=model.graph.name,
        domain=model.domain,
        description=model.doc,
        graph_description=model.graph_doc,
        version=model.model_version,
        custom_metadata_map=dict(model.metadata),
    )


def _spell(dim: Dim) -> int | str | None:
    if isinstance(dim, int):
        return dim
    return None if str(dim) == "?" else str(dim)
