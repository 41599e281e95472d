"""Estimates of a graph's arithmetic and memory, from its types alone."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

from pyonnx.formats.tensors import stored_size
from pyonnx.ir import Array, Graph, Node, Unknown, Value
from pyonnx.shapes.contents import static_size


class Estimate(NamedTuple):
    """A sum that leaves out the nodes or values whose sizes are unknown, and their number."""

    amount: int = 0
    left_out: int = 0


def total(estimates: list[Estimate]) -> Estimate:
    return Estimate(*map(sum, zip(*estimates)))


def flops(graph: Graph) -> Estimate:
    """Twice the multiply-adds of an upgraded graph's products, by the direct algorithms.

    A loop counts for one trip, and an If for its costlier branch.
    """
    return total([_node_flops(node) for node in graph.nodes])


def _node_flops(node: Node) -> Estimate:
    if node.op_type not in _MULTIPLY_ADDS:
        return max(map(flops, node.subgraphs.values()), default=Estimate())
    try:
        return Estimate(2 * _MULTIPLY_ADDS[node.op_type](node))
    except (Unknown, IndexError):  # The latter, of a rank that the operator doesn't take.
        return Estimate(left_out=1)


def _shape(value: Value | None) -> list[int]:
    if value is None or static_size(value.type) is None:
        raise Unknown
    return [dim for dim in value.tensor.dims if isinstance(dim, int)]


def _size(value: Value | None) -> int:
    return math.prod(_shape(value))


def _product(node: Node) -> int:
    return _size(node.output) * _shape(node.input(0))[-2 if node.attrs.get("transA") else -1]


def _convolution(node: Node) -> int:
    weights = node.input(3 if node.op_type == "QLinearConv" else 1)
    places = node.input(0) if node.op_type == "ConvTranspose" else node.output
    return _size(places) * math.prod(_shape(weights)[1:])


def _recurrence(node: Node) -> int:
    return math.prod(_shape(node.input(0))[:2]) * (_size(node.input(1)) + _size(node.input(2)))


def _attention(node: Node) -> int:
    """Each element of the output meets every key twice: in its score, and in its weighted value."""
    is_standard = node.op_type == "Attention"
    past = node.input(4 if is_standard else 3)
    keys = _shape(node.input(1) or node.input(0))[-2] + (_shape(past)[-2] if past else 0)
    return 2 * _size(node.output) * keys


def _einsum(node: Node) -> int:
    terms = node.attrs["equation"].replace(" ", "").partition("->")[0].split(",")
    sizes: dict[str | int, int] = {}
    for term, value in zip(terms, node.inputs):
        shape, (head, _, tail) = _shape(value), term.partition("...")
        labels = [*head, *range(len(head) + len(tail) - len(shape), 0), *tail]
        sizes |= {label: size for label, size in zip(labels, shape) if size != 1}
    return math.prod(sizes.values()) if len(terms) > 1 else 0


_MULTIPLY_ADDS: dict[str, Callable[[Node], int]] = {
    op_type: rule
    for op_types, rule in (
        ("MatMul Gemm FusedMatMul MatMulInteger QLinearMatMul QGemm MatMulNBits", _product),
        ("Conv ConvTranspose ConvInteger QLinearConv DeformConv", _convolution),
        ("RNN GRU LSTM", _recurrence),
        ("Attention GroupQueryAttention", _attention),
        ("Einsum", _einsum),
    )
    for op_type in op_types.split()
}


def weights(graph: Graph) -> list[Array]:
    """The constants at every depth, each once."""
    return list({id(array): array for array in _constants(graph)}.values())


def _constants(graph: Graph) -> Iterator[Array]:
    for scope in graph.walk():
        yield from (v.constant for v in scope.constants() if v.constant is not None)


def stored_bytes(array: Array) -> int:
    if array.dtype.hasobject:
        return sum(map(len, array.ravel()))
    return stored_size(array.dtype, array.size)


def peak_activations(graph: Graph) -> Estimate:
    """The most bytes in inputs and results that are needed at once, running the nodes in order."""
    last_reader = {value: node for node in (*graph.nodes, graph.result) for value in node.inputs}
    live: dict[Value | None, int] = {}
    held = peak = left_out = 0
    for node in (None, *graph.nodes):
        for value in filter(last_reader.__contains__, node.outputs if node else graph.inputs):
            size, dtype = static_size(value.type), value.tensor.dtype
            if size is None or dtype is None:
                left_out += 1
            else:
                live[value] = size * dtype.itemsize
                held += live[value]
        bodies = node.subgraphs.values() if node else ()
        inner = max(map(peak_activations, bodies), default=Estimate())
        peak, left_out = max(peak, held + inner.amount), left_out + inner.left_out
        if node:
            held -= sum(live.pop(value, 0) for value in node.inputs if last_reader[value] is node)
    return Estimate(peak, left_out)
