"""What a model takes, gives, holds and costs, found without running it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from typing import Any, NamedTuple

from pyonnx.backends import backend_for
from pyonnx.ir import Model, Type
from pyonnx.passes.outputs import freeze_defaults
from pyonnx.passes.pipeline import Job, run_pipeline
from pyonnx.passes.precision import policy
from pyonnx.runtime.backend import Placement
from pyonnx.tools import costs
from pyonnx.tools.inputs import Shape, complete_shapes, constrain_inputs, type_inputs
from pyonnx.tools.survey import survey


class PortSummary(NamedTuple):
    name: str
    type: Type  # As the file declares it.
    sized: Type  # In the run that the estimates are for.


class NodeClass(NamedTuple):
    name: str
    op: str
    precision_class: str


class Summary(NamedTuple):
    """`pyonnx inspect --json` prints these fields."""

    metadata: dict[str, Any]
    opsets: dict[str, int]
    inputs: list[PortSummary]
    inputs_with_defaults: list[str]
    outputs: list[PortSummary]
    operators: dict[str, int]
    unsupported: dict[str, int]
    faults: list[str]
    parameters: int
    parameters_by_dtype: dict[str, int]
    weight_bytes: int
    flops: int
    nodes_of_unknown_flops: int
    peak_memory_bytes: int
    values_of_unknown_size: int


def summarise(model: Model, shapes: Mapping[str, Shape]) -> Summary:
    """Types the model's values as it goes. A free size that `shapes` doesn't settle is 1."""
    declared, with_defaults = {port.name: port.type for port in model.inputs}, list(model.defaults)
    freeze_defaults(model)
    sized = complete_shapes(model.inputs, shapes)
    constrain_inputs(model, shapes)  # First, so that an error is about a shape that was given.
    type_inputs(model, sized)
    graph = model.graph
    found = survey(graph)
    flops = costs.total(
        [costs.flops(found.upgraded[n]) for n in graph.nodes if n in found.upgraded]
    )
    uncounted = sum(node not in found.upgraded for node in graph.nodes)
    weights, activations = costs.weights(graph), costs.peak_activations(graph)
    weight_bytes = sum(map(costs.stored_bytes, weights))
    parameters: Counter[str] = Counter()
    for array in weights:
        parameters["string" if array.dtype.hasobject else array.dtype.name] += array.size
    return Summary(
        metadata=describe_file(model),
        opsets=named_opsets(model),
        inputs=[
            PortSummary(port.name, declared[port.name], value.type)
            for port, value in zip(model.inputs, graph.inputs)
        ],
        inputs_with_defaults=with_defaults,
        outputs=[
            PortSummary(port.name, port.type, value.type)
            for port, value in zip(model.outputs, graph.outputs)
        ],
        operators=dict(count_operators(model).most_common()),
        unsupported=dict(Counter(node.op for node in found.unsupported)),
        faults=found.faults,
        parameters=parameters.total(),
        parameters_by_dtype=dict(parameters.most_common()),
        weight_bytes=weight_bytes,
        flops=flops.amount,
        nodes_of_unknown_flops=flops.left_out + uncounted,
        peak_memory_bytes=weight_bytes + activations.amount,
        values_of_unknown_size=activations.left_out,
    )


def classify_nodes(model: Model) -> list[NodeClass]:
    """Each node's class in the precision policy."""
    return [NodeClass(n.title, n.op, policy.classify(n)) for n in model.graph.all_nodes()]


def place_nodes(model: Model, device: str) -> list[Placement]:
    """Where a session on this device would run each node, in order. Changes the model."""
    backend = backend_for(device)
    freeze_defaults(model)
    run_pipeline(Job(model), backend.passes())
    return backend.placements(model.graph)


def count_operators(model: Model) -> Counter[str]:
    return Counter(node.op for node in model.graph.all_nodes())


def describe_file(model: Model) -> dict[str, Any]:
    """What a file says about itself. None of it bears on a result."""
    return {
        "graph": model.graph.name,
        "producer": f"{model.producer_name} {model.producer_version}".strip(),
        "ir_version": model.ir_version,
        "domain": model.domain,
        "version": model.model_version,
        "description": model.doc or model.graph_doc,
        "properties": model.metadata,
    }


def named_opsets(model: Model) -> dict[str, int]:
    return {domain or "ai.onnx": version for domain, version in model.opsets.items()}
