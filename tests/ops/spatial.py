"""What the tests of the image and recurrent operators share."""

import numpy as np
from onnx.reference import ReferenceEvaluator

from pyonnx.formats import read_model
from pyonnx.ir import symbolic
from pyonnx.passes.upgrade import upgrade
from pyonnx.shapes import infer_graph
from tests.support import assert_same, node_model, run, run_onnxruntime


class Dice:
    """Seeded choices, as the plain Python values that attributes need."""

    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)

    def pick(self, *choices):
        return choices[self.rng.integers(len(choices))]

    def ints(self, low, high, count=None):
        """From `low` to `high`, both included."""
        return np.asarray(self.rng.integers(low, np.add(high, 1), count)).tolist()

    def floats(self, *shape, scale=1):
        return (self.rng.standard_normal(shape) * scale).astype(np.float32)


def run_reference(model, feeds):
    return ReferenceEvaluator(model).run(None, feeds)


def apply(op_type, *inputs, **options):
    """The first output of one node."""
    return run(*node_model(op_type, *inputs, **options))[0]


def assert_inferred(model, feeds, outputs):
    """With every input size symbolic, the inferred types hold for these outputs."""
    loaded = read_model(model)
    upgrade(loaded)
    sizes = {}
    for value, feed in zip(loaded.graph.inputs, feeds.values()):
        named = {f"{value.name}_{axis}": size for axis, size in enumerate(feed.shape)}
        value.type = value.type.with_shape(*map(symbolic.symbol, named))
        sizes |= named
    infer_graph(loaded.graph, strict=True)
    for value, output in zip(loaded.graph.outputs, outputs):
        assert value.type.dtype == output.dtype
        for dim, size in zip(value.type.dims, output.shape, strict=True):
            assert symbolic.evaluate(dim, sizes) in (size, None)


def assert_agrees(op_type, *inputs, oracle=run_onnxruntime, atol=1e-4, **options):
    """One node gives the oracle's values, and the types that its shape rule says."""
    model, feeds = node_model(op_type, *inputs, **options)
    expected = oracle(model, feeds)
    assert_same(run(model, feeds), expected, atol=atol)
    assert_inferred(model, feeds, expected)
