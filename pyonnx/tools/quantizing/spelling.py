"""Each form of a layer in standard operators, in the patterns that engines fuse."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence

import numpy as np

from pyonnx.ir import Array, Graph, Node, Value, constant, dtypes
from pyonnx.ops import op
from pyonnx.tools.copying import Copier, Inputs
from pyonnx.tools.quantizing.codes import (
    BLOCK,
    ZERO,
    Codes,
    Store,
    by_channel,
    by_last_axis,
    in_blocks,
    in_pairs,
    place,
)
from pyonnx.tools.quantizing.grids import Grid, rounded_results
from pyonnx.tools.quantizing.layers import Form, Layer, Plan, has_integer_form
from pyonnx.tools.quantizing.statistics import Statistics

_FLOAT32, _UINT4 = 1, 21  # ONNX's numbers for them.
_LARGEST_BIAS_CODE = 2**29  # Leaves an int32 room for the sum that starts from it.
_NIBBLE = np.float32(16)


class Speller:
    """Writes layers, for one copy of a graph."""

    def __init__(
        self, store: Store, known: Mapping[Value, Statistics], layers: Collection[Layer]
    ) -> None:
        self._store = store
        self._known = known
        self._tables = {place(layer.weights[0]) for layer in layers if layer.is_table}
        self._arrays: dict[object, tuple[Array, Array]] = {}
        self._dynamic: dict[Value, tuple[Value, Value, Value]] = {}
        self._rounded: dict[Value, Value] = {}

    def write(self, layer: Layer, form: Form, inputs: Inputs) -> Sequence[Value]:
        node, x = layer.node, inputs[layer.data_position]
        assert x is not None
        if form is not Form.FLOAT32:
            if layer.is_table:
                look_up = self._look_up_blocks if form is Form.BLOCKS else self._look_up
                return [look_up(layer.weights[0], x)]
            if (columns := layer.columns) is not None:
                y = self._product(layer, columns, form, x)
                bias = inputs[2] if len(inputs) > 2 else None
                return [y if bias is None else y + bias]
            if form is not Form.BLOCKS and has_integer_form(layer):
                return [self._conv(layer, form, x)]
            inputs = list(inputs)
            for position, weights in layer.weights.items():
                inputs[position] = self._stored(weights, form, is_conv="Conv" in node.op)
        return Node(node.op, inputs, node.attrs, len(node.outputs), node.name, node.opset).outputs

    def round(self, x: Value, source: Value) -> Value:
        """`x` on the grid of `source`, a value of the float32 graph."""
        if x not in self._rounded:
            scale, zero_point = map(constant, Grid.of(self._known[source]))
            codes = op.QuantizeLinear(x, scale, zero_point)
            y = op.DequantizeLinear(codes, scale, zero_point)
            self._rounded[x] = self._rounded[y] = y
        return self._rounded[x]

    def _product(self, layer: Layer, columns: Array, form: Form, x: Value) -> Value:
        name = layer.node.name
        if form is Form.BLOCKS:
            codes, scales, zero_points = self._store.encode(columns, in_blocks)
            arrays = self._once(codes, _nibbles), scales, self._once(zero_points, _nibbles)
            operands = (self._transposed(array, layer.is_nested) for array in arrays)
            matrix = op.DequantizeLinear(*operands, axis=0, block_size=BLOCK)
            return _named(op.MatMul(x, matrix), name)
        is_tied = place(columns) in self._tables
        method = by_channel if is_tied else in_pairs
        codes, scales, zero_points = self._store.encode(columns, method)
        matrix = self._transposed(codes, layer.is_nested or is_tied)
        if form is Form.DYNAMIC:
            x_codes, x_scale, x_zero_point = self._quantize_in_the_run(x)
            sums = _named(op.MatMulInteger(x_codes, matrix, x_zero_point, ZERO), name)
            return _scaled(sums, x_scale, scales)
        if form is Form.STATIC:
            x = self.round(x, layer.data)
        vectors = (
            op.Squeeze(v[None], [0]) if layer.is_nested else v for v in (scales, zero_points)
        )
        return _named(op.MatMul(x, op.DequantizeLinear(matrix, *vectors, axis=1)), name)

    def _transposed(self, array: Array, at_load: bool) -> Value:
        """`at_load` leaves it to a node, which engines fold.

        A product then shares the array with a table. And in a subgraph it has weights of its own:
        onnxruntime fails to load a DequantizeLinear and MatMul that read those of the main graph.
        """
        result: Value = op.Transpose(array, perm=[1, 0])
        return result if at_load else constant(self._once(array, np.transpose))

    def _conv(self, layer: Layer, form: Form, x: Value) -> Value:
        node, weights = layer.node, layer.weights[1]
        filters = self._store.encode(weights, by_channel)
        codes, scales, _ = filters
        bias = self._corrected_bias(layer, filters)
        along_filters = [-1] + [1] * (weights.ndim - 2)
        if form is Form.DYNAMIC:
            x_codes, x_scale, x_zero_point = self._quantize_in_the_run(x)
            sums = op.ConvInteger(x_codes, codes, x_zero_point, ZERO, **node.attrs)
            y = _scaled(_named(sums, node.name), x_scale, scales.reshape(along_filters))
            return y + constant(bias.reshape(along_filters))
        if form is Form.WEIGHTS:
            return _named(
                op.Conv(x, self._stored(weights, form, True), bias, **node.attrs), node.name
            )

        # The bias is in units of the sums, so a filter of nearly no weight needs a coarser scale.
        step = Grid.of(self._known[layer.data]).scale
        least = np.abs(bias) / (step * _LARGEST_BIAS_CODE)
        if (least > scales).any():
            filters = by_channel(weights, least)
        units = step * filters.scales
        inputs = (
            self.round(x, layer.data),
            op.DequantizeLinear(*filters, axis=0),
            op.DequantizeLinear(np.rint(bias / units).astype(np.int32), units, axis=0),
        )
        return _named(op.Conv(*inputs, **node.attrs), node.name)

    def _corrected_bias(self, layer: Layer, filters: Codes) -> Array:
        """Less what the weights' rounding adds to the mean of each result."""
        bias = np.zeros_like(filters.scales) if layer.bias is None else layer.bias
        if (x := layer.input_statistics(self._known)) is None:
            return bias
        weights = layer.grouped
        codes = filters.codes.reshape(weights.shape)
        means = x.means.reshape(len(weights), -1).astype(np.float32)
        rounded = np.einsum("gfck,gc->gf", codes - np.float32(ZERO), means).ravel() * filters.scales
        corrected: Array = bias - (rounded - np.einsum("gfck,gc->gf", weights, means).ravel())
        return corrected

    def _quantize_in_the_run(self, x: Value) -> tuple[Value, Value, Value]:
        if x not in self._dynamic:
            self._dynamic[x] = op.DynamicQuantizeLinear(x, n_outputs=3)
        return self._dynamic[x]

    def _stored(self, weights: Array, form: Form, is_conv: bool) -> Value:
        """For a float32 kernel. Engines compute a Cast at load, but few a DequantizeLinear."""
        if form is Form.BLOCKS:
            codes, scales, zero_points = self._store.encode(weights, in_blocks)
            rows = op.DequantizeLinear(
                _nibbles(codes), scales, _nibbles(zero_points), axis=1, block_size=BLOCK
            )
            return _reshaped(rows, weights.shape)
        codes, scales, _ = self._store.encode(weights, by_channel if is_conv else by_last_axis)
        kept = 1 if is_conv else weights.ndim - 1
        along_channels = weights.shape[:kept] + (1,) * (weights.ndim - kept)
        centred = _centred(constant(codes))
        return centred * constant(scales.reshape(along_channels))

    def _look_up(self, table: Array, indices: Value) -> Value:
        """Only the rows that are asked for are widened."""
        codes, scales, _ = self._store.encode(table, by_channel)
        rows = op.Gather(codes, indices)
        return _centred(rows) * op.Gather(scales.reshape([-1] + [1] * (table.ndim - 1)), indices)

    def _look_up_blocks(self, table: Array, indices: Value) -> Value:
        """Gather takes no 4-bit type, so a byte holds a code from each half of a block."""
        codes, scales, zero_points = self._store.encode(table, in_blocks)
        leading = [0] * indices.tensor.rank

        def blocks_of(array: Array, width: int) -> Value:
            shape = [*leading, table.shape[1] // BLOCK, width]
            return _reshaped(op.Gather(array, indices), shape)

        pairs = _as_float32(blocks_of(self._once(codes, _paired_halves), BLOCK // 2))
        high = op.Floor(op.Mul(pairs, 1 / _NIBBLE))
        nibbles = op.Concat(op.Sub(pairs, op.Mul(high, _NIBBLE)), high, axis=-1)
        centred = op.Sub(nibbles, _as_float32(blocks_of(zero_points, 1)))
        return _reshaped(centred * blocks_of(scales, 1), [*leading, table.shape[1]])

    def _once(self, array: Array, change: Callable[[Array], Array]) -> Array:
        """The same array for all that share the weights, which the file then holds once."""
        key = id(array), change
        if key not in self._arrays:
            self._arrays[key] = array, change(array)
        return self._arrays[key][1]


class Quantizer(Copier):
    """Copies a graph with each layer in the form that a plan gives it."""

    def __init__(
        self, graph: Graph, plan: Plan, store: Store, known: Mapping[Value, Statistics]
    ) -> None:
        self._plan = {layer.node: (layer, form) for layer, form in plan.items()}
        self._speller = Speller(store, known, plan)
        static = (layer for layer, form in plan.items() if form is Form.STATIC)
        results = rounded_results(graph, static)
        self._rounded = {value: source for value, source in results.items() if source in known}

    def write(self, node: Node, inputs: Inputs) -> Sequence[Value]:
        if node in self._plan:
            results = self._speller.write(*self._plan[node], inputs)
        else:
            results = self.copy_node(node, inputs).outputs
        return [
            self._speller.round(new, self._rounded[old]) if old in self._rounded else new
            for old, new in zip(node.outputs, results)
        ]


def _named(value: Value, name: str) -> Value:
    assert value.producer is not None
    value.producer.name = name
    return value


def _reshaped(x: Value, shape: Sequence[int]) -> Value:
    result: Value = op.Reshape(x, shape)
    return result


def _as_float32(codes: Value) -> Value:
    reals: Value = op.Cast(codes, to=_FLOAT32)
    return reals


def _centred(codes: Value) -> Value:
    return _as_float32(codes) - constant(np.float32(ZERO))


def _scaled(sums: Value, x_scale: Value, scales: Array) -> Value:
    return _as_float32(sums) * (x_scale * constant(scales))


def _nibbles(codes: Array) -> Array:
    return codes.view(dtypes.from_code(_UINT4))


def _paired_halves(codes: Array) -> Array:
    halves = codes.reshape(len(codes), -1, 2, BLOCK // 2)
    return (halves[:, :, 0] | halves[:, :, 1] << 4).reshape(len(codes), -1)
