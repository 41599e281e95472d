"""Models with seeded weights, in plain Python: `n.Relu(n.conv(n.input(1, 3, 8, 8), 16))`."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import onnx
from onnx import helper, numpy_helper

from benchmarks.engines import Array, Feeds

OPSETS = (helper.make_opsetid("", 21), helper.make_opsetid("ai.onnx.ml", 3))


@dataclass(frozen=True)
class Tensor:
    """A value in a network. Its channels are tracked, so that the next layer can size itself."""

    name: str
    channels: int = 0


class Network:
    """Any capitalised attribute adds that operator. Inputs other than tensors become constants."""

    def __init__(self) -> None:
        self.random = np.random.default_rng(0)
        self.feeds: Feeds = {}
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []

    def __getattr__(self, op_type: str) -> Callable[..., Tensor]:
        def add(*inputs: Any, n_outputs: int = 1, **attributes: Any) -> Tensor:
            outputs = [f"{op_type}_{len(self.nodes)}_{i}" for i in range(n_outputs)]
            names = [self._name(item) for item in inputs]
            self.nodes.append(helper.make_node(op_type, names, outputs, **attributes))
            return Tensor(outputs[0], getattr(inputs[0], "channels", 0))

        return add

    def _name(self, item: Any) -> str:
        if item is None:
            return ""
        if isinstance(item, Tensor):
            return item.name
        array = np.asarray(item)
        array = array.astype(np.float32) if array.dtype == np.float64 else array
        self.constants.append(numpy_helper.from_array(array, f"constant_{len(self.constants)}"))
        return self.constants[-1].name

    def feed(self, array: Array) -> Tensor:
        name = f"input_{len(self.feeds)}"
        self.feeds[name] = array
        return Tensor(name, array.shape[1] if array.ndim > 1 else 0)

    def input(self, *shape: int) -> Tensor:
        return self.feed(self.random.standard_normal(shape, np.float32))

    def uniform(self, low: float, high: float, *shape: int) -> Array:
        return self.random.uniform(low, high, shape).astype(np.float32)

    def weight(self, *shape: int, fan_in: int = 1) -> Array:
        """Scaled so that a sum of `fan_in` products keeps its inputs' size."""
        return self.random.standard_normal(shape, np.float32) / math.sqrt(fan_in)

    def conv(
        self,
        x: Tensor,
        filters: int,
        kernel: Sequence[int] = (1, 1),
        stride: int | Sequence[int] = 1,
        dilation: int = 1,
        group: int = 1,
    ) -> Tensor:
        """A convolution with a bias, padded so that stride 1 keeps the size."""
        taps = (x.channels // group, *kernel)
        y = self.Conv(
            x,
            self.weight(filters, *taps, fan_in=math.prod(taps)),
            self.weight(filters, fan_in=100),
            strides=np.broadcast_to(stride, len(kernel)).tolist(),
            dilations=[dilation] * len(kernel),
            pads=[dilation * (size - 1) // 2 for size in kernel] * 2,
            group=group,
        )
        return Tensor(y.name, filters)

    def depthwise(
        self, x: Tensor, kernel: Sequence[int], stride: int | Sequence[int] = 1
    ) -> Tensor:
        return self.conv(x, x.channels, kernel, stride, group=x.channels)

    def deconv(
        self, x: Tensor, filters: int, kernel: Sequence[int], stride: int, group: int = 1
    ) -> Tensor:
        """A transposed convolution that enlarges by `stride`."""
        y = self.ConvTranspose(
            x,
            self.weight(x.channels, filters // group, *kernel, fan_in=x.channels // group),
            self.weight(filters, fan_in=100),
            strides=[stride] * len(kernel),
            pads=[(size - stride) // 2 for size in kernel] * 2,
            group=group,
        )
        return Tensor(y.name, filters)

    def concat(self, *parts: Tensor) -> Tensor:
        return Tensor(self.Concat(*parts, axis=1).name, sum(part.channels for part in parts))

    def dense(self, x: Tensor, width: int, units: int) -> Tensor:
        product = self.MatMul(x, self.weight(width, units, fan_in=width))
        return self.Add(product, self.weight(units, fan_in=100))

    def recurrent(
        self,
        op_type: str,
        x: Tensor,
        width: int,
        units: int,
        directions: int = 1,
        **attributes: Any,
    ) -> Tensor:
        """From [time, batch, width] to [time, directions, batch, units]."""
        rows = units * {"RNN": 1, "GRU": 3, "LSTM": 4}[op_type]
        return getattr(self, op_type)(
            x,
            self.weight(directions, rows, width, fan_in=width),
            self.weight(directions, rows, units, fan_in=4 * units),
            self.weight(directions, 2 * rows, fan_in=100),
            hidden_size=units,
            direction="bidirectional" if directions == 2 else "forward",
            **attributes,
        )


Recipe: TypeAlias = Callable[[Network], Tensor]


def build(recipe: Recipe) -> tuple[bytes, Feeds]:
    """The model's file and its feeds. An input's first axis is free, as in most published files."""
    network = Network()
    output = recipe(network)
    inputs = [
        helper.make_tensor_value_info(
            name,
            helper.np_dtype_to_tensor_dtype(array.dtype),
            [f"{name}_batch", *array.shape[1:]] if array.ndim > 1 else array.shape,
        )
        for name, array in network.feeds.items()
    ]
    outputs = [onnx.ValueInfoProto(name=output.name)]
    graph = helper.make_graph(network.nodes, "benchmark", inputs, outputs, network.constants)
    model = helper.make_model(graph, opset_imports=OPSETS, ir_version=10)
    return model.SerializeToString(), network.feeds
