"""The nodes that have weights to quantise, and the forms that each can take."""

from __future__ import annotations

import enum
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from pyonnx.ir import Array, Graph, Model, Node, Value
from pyonnx.passes.outputs import freeze_defaults
from pyonnx.passes.precision import Scope
from pyonnx.tools.quantizing.codes import BLOCK
from pyonnx.tools.quantizing.statistics import Statistics

_FEWEST_WEIGHTS = 1024  # With fewer, the scales and nodes take what the codes save.
_FEWEST_FOR_4_BITS = 1 << 14
_SMALL_TABLE_ROWS = 2048  # Positions and segments, which every token reads, have no more.
_MOST_TERMS = 2**31 // (255 * 128)  # Of a sum of products of codes that can't overflow an int32.
_LARGEST_WEIGHT = 1e4  # Beyond it lie masks, beside which all other weights would round to zero.

# Below these sizes, quantising a convolution's input during the run costs more than it saves.
_FEWEST_CHANNELS = 16
_FEWEST_TERMS = 64
_FEWEST_FILTERS = 32

_WEIGHT_POSITIONS = {
    **dict.fromkeys(("MatMul", "Gemm"), (0, 1)),
    **dict.fromkeys(("Conv", "ConvTranspose"), (1,)),
    **dict.fromkeys(("LSTM", "GRU", "RNN"), (1, 2)),
    "Gather": (0,),
    "com.microsoft.Attention": (1,),
    "com.microsoft.EmbedLayerNormalization": (2,),
    "com.microsoft.FusedConv": (1,),
    "com.microsoft.FusedMatMul": (1,),
}


class Form(enum.Enum):
    """How a layer is written. The values are for people."""

    BLOCKS = "4-bit weights"
    STATIC = "8-bit weights and activations, calibrated"
    DYNAMIC = "8-bit weights and activations"
    WEIGHTS = "8-bit weights"
    FLOAT32 = "float32"


@dataclass(frozen=True, eq=False)
class Layer:
    node: Node
    weights: dict[int, Array]  # By their position among the node's inputs.
    is_nested: bool  # Whether it is in a subgraph.

    @property
    def name(self) -> str:
        return self.node.title

    @property
    def size(self) -> int:
        return sum(array.size for array in self.weights.values())

    @property
    def data_position(self) -> int:
        return int(0 in self.weights)

    @property
    def data(self) -> Value:
        """What the weights are applied to; for a table, the indices."""
        value = self.node.inputs[self.data_position]
        assert value is not None
        return value

    @property
    def is_table(self) -> bool:
        return self.node.op == "Gather"

    @property
    def columns(self) -> Array | None:
        """The weights as [columns, terms], if the node is `data @ weights` plus any bias."""
        node, matrix = self.node, self.weights.get(1)
        if node.op not in ("MatMul", "Gemm") or matrix is None or matrix.ndim != 2:
            return None
        if node.op == "MatMul":
            return matrix.T
        if node.attrs["transA"] or node.attrs["alpha"] != 1 or node.attrs["beta"] != 1:
            return None
        return matrix if node.attrs["transB"] else matrix.T

    @property
    def grouped(self) -> Array:
        """A Conv's or a plain product's weights, as [groups, filters, channels, taps]."""
        if (columns := self.columns) is not None:
            return columns[None, :, :, None]
        weights, groups = self.weights[1], self.node.attrs["group"]
        return weights.reshape(groups, len(weights) // groups, weights.shape[1], -1)

    @property
    def channels(self) -> int:
        """How many a Conv's or a plain product's input has."""
        if (columns := self.columns) is not None:
            return int(columns.shape[1])
        return int(self.weights[1].shape[1] * self.node.attrs["group"])

    def input_statistics(self, known: Mapping[Value, Statistics]) -> Statistics | None:
        """What is known of each channel of a Conv's or a plain product's input."""
        x = known.get(self.data) if has_integer_form(self) else None
        return x if x is not None and len(x.low) == self.channels else None

    @property
    def bias(self) -> Array | None:
        value = self.node.input(2)
        return None if value is None else value.constant


Plan: TypeAlias = dict[Layer, Form]


def find_layers(graph: Graph, scopes: Iterable[Scope]) -> Iterator[Layer]:
    """Those that the user doesn't keep, and that don't compute positions."""
    for scope in scopes:
        for node in scope.graph.nodes:
            is_vendors = bool(node.domain) and node not in scope.kept
            is_lookup = node in scope.lookups and node.attrs["axis"] == 0
            if is_vendors or is_lookup or node in scope.products:
                positions = _WEIGHT_POSITIONS.get(node.op, ())
                given = {position: _weights(node.input(position)) for position in positions}
                weights = {position: x for position, x in given.items() if x is not None}
                if weights and not {0, 1} <= weights.keys():
                    yield Layer(node, weights, is_nested=scope.graph is not graph)


def _weights(value: Value | None) -> Array | None:
    array = None if value is None else value.constant
    if array is None or array.dtype != np.float32 or array.ndim < 2 or not array.size:
        return None
    return array if array.min() > -_LARGEST_WEIGHT and array.max() < _LARGEST_WEIGHT else None


def freeze_weights(model: Model) -> None:
    """Some exporters list every weight as an input with a default. Quantised, it can't be fed."""
    for port, value in zip(model.inputs, model.graph.inputs):
        if port.name in model.defaults and any(
            reader.input(position) is value and position != 0
            for reader in value.readers
            for position in _WEIGHT_POSITIONS.get(reader.op, ())
        ):
            freeze_defaults(model)
            return


def before_rounding(graph: Graph, layers: Iterable[Layer]) -> list[Layer]:
    """Those that lead to a whole number, such as a phoneme's duration in frames."""
    upstream: set[Node] = set()
    for node in reversed(graph.nodes):
        if node.op in ("Ceil", "Round") or (node in upstream and node.op not in ("Shape", "Size")):
            upstream.update(node.producers())
    return [layer for layer in layers if layer.node in upstream]


def in_4_bits(layer: Layer) -> Form:
    """The narrowest form for a file of 4-bit weights."""
    if layer.size < _FEWEST_FOR_4_BITS:
        return weights_only(layer)
    if layer.is_table:
        table = layer.weights[0]
        is_large = table.ndim == 2 and len(table) > _SMALL_TABLE_ROWS
        fits = is_large and not table.shape[1] % BLOCK and layer.data.tensor.shape is not None
    else:
        fits = layer.columns is not None or layer.node.op == "Conv"
        fits = fits and _terms(layer) >= BLOCK
    return Form.BLOCKS if fits else Form.WEIGHTS


def without_calibration(layer: Layer) -> Form:
    """The narrowest form for 8 bits, if the activations' ranges are not known beforehand."""
    if not has_integer_form(layer) or layer.size < _FEWEST_WEIGHTS:
        return weights_only(layer)
    if layer.node.op == "Conv":
        filters, channels = layer.weights[1].shape[:2]
        is_wide = filters // layer.node.attrs["group"] >= _FEWEST_FILTERS
        if not (is_wide and channels >= _FEWEST_CHANNELS and _terms(layer) >= _FEWEST_TERMS):
            return Form.WEIGHTS
    return Form.DYNAMIC


def weights_only(layer: Layer) -> Form:
    return Form.WEIGHTS if layer.size >= _FEWEST_WEIGHTS else Form.FLOAT32


def has_integer_form(layer: Layer) -> bool:
    """Whether the node can multiply codes by codes."""
    if layer.node.op == "Conv":
        has_known_bias = layer.node.input(2) is None or layer.bias is not None
        return has_known_bias and _terms(layer) <= _MOST_TERMS
    return layer.columns is not None and _terms(layer) <= _MOST_TERMS


def _terms(layer: Layer) -> int:
    """How many products each element of a Conv's or a plain product's result sums."""
    columns = layer.columns
    return int((layer.weights[1] if columns is None else columns)[0].size)
