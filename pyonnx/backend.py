"""ONNX's standard backend interface, for tools that take a backend as a module.

`pyonnx.backend.prepare(model).run([x])` gives a model's outputs.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import onnx
from onnx import helper
from onnx.backend import base

from pyonnx.errors import InputError, UnsupportedError
from pyonnx.formats import ModelSource, read_model
from pyonnx.ops.core.registry import NEWEST_OPSETS
from pyonnx.passes.upgrade import upgrade
from pyonnx.session import InferenceSession

__all__ = [
    "Backend",
    "PreparedModel",
    "is_compatible",
    "prepare",
    "run_model",
    "run_node",
    "supports_device",
]


class PreparedModel(base.BackendRep):
    """A model that is ready to run any number of times."""

    def __init__(self, session: InferenceSession) -> None:
        self.session = session
        self._inputs = [info.name for info in session.get_inputs()]
        self._results = base.namedtupledict("Outputs", [i.name for i in session.get_outputs()])

    def run(self, inputs: Any, **_: Any) -> tuple[Any, ...]:
        """`inputs` is a dict, a list in the model's order, or a lone array.

        The result is a tuple that can also be indexed by name.
        """
        return self._results(*self.session.run(None, _by_name(self._inputs, inputs)))


class Backend(base.Backend):
    """Keyword arguments are those of `InferenceSession`."""

    @classmethod
    def supports_device(cls, device: str) -> bool:
        return device.partition(":")[0] == "CPU"

    @classmethod
    def is_compatible(cls, model: ModelSource, device: str = "CPU", **_: Any) -> bool:
        """Whether pyonnx has the device, and every operator and element type of the model."""
        try:
            upgrade(read_model(model))
        except UnsupportedError:
            return False
        return cls.supports_device(device)

    @classmethod
    def prepare(cls, model: ModelSource, device: str = "CPU", **options: Any) -> PreparedModel:
        if device.partition(":")[0] == "gpu":
            options["device"] = device
        elif not cls.supports_device(device):
            raise UnsupportedError(f"pyonnx runs on 'CPU', 'gpu' or 'gpu:NAME', not on {device}")
        for tolerance in ("rtol", "atol"):  # ONNX's test runner passes its own settings on.
            options.pop(tolerance, None)
        return PreparedModel(InferenceSession(model, **options))

    @classmethod
    def run_model(
        cls, model: ModelSource, inputs: Any, device: str = "CPU", **options: Any
    ) -> tuple[Any, ...]:
        return cls.prepare(model, device, **options).run(inputs)

    @classmethod
    def run_node(
        cls,
        node: onnx.NodeProto,
        inputs: Any,
        device: str = "CPU",
        outputs_info: Sequence[Any] | None = None,
        **options: Any,
    ) -> tuple[Any, ...]:
        """Run one node, at `opset_version=` or else the newest of its domain."""
        feeds = _by_name([name for name in node.input if name], inputs)
        graph = helper.make_graph(
            [node],
            node.op_type,
            [_declare(name, value) for name, value in feeds.items()],
            [onnx.ValueInfoProto(name=name) for name in node.output if name],
        )
        opsets = dict(NEWEST_OPSETS)
        opsets[node.domain] = options.pop("opset_version", opsets.get(node.domain, 1))
        imports = [helper.make_opsetid(domain, version) for domain, version in opsets.items()]
        model = helper.make_model(graph, opset_imports=imports)
        return cls.run_model(model, feeds, device, **options)


def _by_name(names: Sequence[str], inputs: Any) -> Mapping[str, Any]:
    if isinstance(inputs, Mapping):
        return inputs
    values = inputs if isinstance(inputs, list | tuple) else [inputs]
    if len(values) != len(names):
        raise InputError(f"{len(values)} inputs were given, but these are needed: {list(names)}")
    return dict(zip(names, values))


def _declare(name: str, value: Any) -> onnx.ValueInfoProto:
    """Only the kind of a value has to be declared: a list is a sequence, and None an optional."""
    kind = helper.make_tensor_type_proto(onnx.TensorProto.UNDEFINED, None)
    if isinstance(value, list):
        kind = helper.make_sequence_type_proto(kind)
    elif value is None:
        kind = helper.make_optional_type_proto(kind)
    return helper.make_value_info(name, kind)


is_compatible = Backend.is_compatible
prepare = Backend.prepare
run_model = Backend.run_model
run_node = Backend.run_node
supports_device = Backend.supports_device
