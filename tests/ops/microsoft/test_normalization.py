import numpy as np
import pytest

from tests.ops.microsoft.support import assert_agrees, vendor_model
from tests.support import assert_same, node_model, run, run_onnxruntime, sample


@pytest.mark.parametrize("skip", [(2, 3, 8), (1, 3, 8), (3, 8)])
@pytest.mark.parametrize("n_outputs", [1, 4])
@pytest.mark.parametrize(
    ("op_type", "vectors"),
    [("SkipLayerNormalization", n) for n in (1, 2, 3)]
    + [("SkipSimplifiedLayerNormalization", n) for n in (1, 2)],
)
def test_skip_normalizations(op_type, vectors, skip, n_outputs):
    inputs = sample(2, 3, 8), sample(*skip, seed=1), *sample(vectors, 8)
    assert_agrees(op_type, *inputs, epsilon=0.01, n_outputs=n_outputs)


@pytest.mark.parametrize("axis", [-1, -2, 1])
def test_simplified_layer_normalization(axis):
    x = sample(2, 3, 8)
    inputs = x, sample(*x.shape[axis:])
    case = node_model("SimplifiedLayerNormalization", *inputs, opset=14, n_outputs=2, axis=axis)
    assert_same(run(*case), run_onnxruntime(*case))


@pytest.mark.parametrize("segments", [False, True])
@pytest.mark.parametrize("mask", [None, np.int32([[1, 1, 0], [1, 1, 1]])])
@pytest.mark.parametrize("positions", [None, np.int32([[2, 4, 0]])])
def test_embed_layer_normalization(segments, mask, positions):
    ids = np.int32([[5, 0, 3], [1, 1, 6]])
    segment_ids, table = (ids % 2, sample(2, 8)) if segments else (None, None)
    inputs = ids, segment_ids, sample(7, 8), sample(5, 8), table, *sample(2, 8, seed=1)
    assert_agrees("EmbedLayerNormalization", *inputs, mask, positions, n_outputs=3)


@pytest.mark.parametrize("channels_last", [0, 1])
@pytest.mark.parametrize("activation", [0, 1])
def test_group_norm(channels_last, activation):
    x, (scale, shift) = sample(2, 6, 4, 5), sample(2, 6)
    (y,) = run_onnxruntime(*node_model("GroupNormalization", x, scale, shift, num_groups=3))
    y = y / (1 + np.exp(-y)) if activation else y
    if channels_last:
        x, y = np.moveaxis(x, 1, 3), np.moveaxis(y, 1, 3)
    attrs = {"groups": 3, "activation": activation, "channels_last": channels_last}
    assert_same(run(*vendor_model("GroupNorm", x, scale, shift, **attrs)), [y])
