"""What the tests of the mathematical operators share."""

from tests.ops.spatial import assert_inferred
from tests.support import node_model, run


def compute(op_type, *inputs, **options):
    """The output of one node, which must have the type that its shape rule says."""
    model, feeds = node_model(op_type, *inputs, **options)
    outputs = run(model, feeds)
    assert_inferred(model, feeds, outputs)
    return outputs[0]


def random_shape(rng, min_rank=0, min_size=0):
    return rng.integers(min_size, 6, rng.integers(min_rank, 5)).tolist()


def stretchable(rng, shape):
    """A random shape that broadcasts to `shape`."""
    return [1 if rng.random() < 0.3 else size for size in shape[rng.integers(len(shape) + 1) :]]
