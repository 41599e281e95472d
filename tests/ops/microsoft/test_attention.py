import numpy as np
import pytest

import pyonnx
from tests.ops.codes import quantized
from tests.ops.microsoft.support import assert_agrees, on_both, vendor_model
from tests.support import assert_same, run, run_onnxruntime, sample

BATCH, HEADS, LENGTH, SIZE = 2, 2, 3, 4
HIDDEN = HEADS * SIZE


def padding_mask(kind, keys):
    flags = (sample(BATCH, LENGTH, keys) > 0) | (np.arange(keys) == 0)
    masks = {
        "ends": [keys, 2],
        "ends and starts": [keys, 2, 0, 1],
        "keys": flags[:, 0],
        "all": flags,
    }
    return np.int32(masks[kind]) if kind else None


@pytest.mark.parametrize("mask", [None, "ends", "ends and starts", "keys", "all"])
@pytest.mark.parametrize("cached", [0, 2])
@pytest.mark.parametrize("unidirectional", [0, 1])
def test_attention_with_each_mask(mask, cached, unidirectional):
    past = sample(2, BATCH, HEADS, cached, SIZE) if cached else None
    inputs = sample(BATCH, LENGTH, 5), sample(5, 3 * HIDDEN), sample(3 * HIDDEN)
    attrs = {"num_heads": HEADS, "unidirectional": unidirectional, "mask_filter_value": -3.0}
    mask = padding_mask(mask, cached + LENGTH)
    assert_agrees("Attention", *inputs, mask, past, n_outputs=2, **attrs)


def test_attention_with_wider_values_and_a_bias_on_the_scores():
    inputs = sample(BATCH, LENGTH, 5), sample(5, 28), sample(28), padding_mask("keys", LENGTH)
    bias = sample(1, HEADS, LENGTH, LENGTH)
    attrs = {"num_heads": HEADS, "qkv_hidden_sizes": [8, 8, 12], "scale": 0.2}
    assert_agrees("Attention", *inputs, None, bias, **attrs)


def test_a_shared_buffer_is_filled_in_after_its_past():
    inputs = sample(BATCH, LENGTH, 5), sample(5, 3 * HIDDEN), sample(3 * HIDDEN), None
    buffer, attrs = sample(2, BATCH, HEADS, 7, SIZE), {"num_heads": HEADS, "n_outputs": 2}
    _, (y, present) = on_both("Attention", *inputs, buffer[:, :, :, :2], **attrs)
    attrs["past_present_share_buffer"] = 1
    shared = run(*vendor_model("Attention", *inputs, buffer, None, np.int32(2), **attrs))
    assert_same(shared, [y, np.concatenate([present, buffer[:, :, :, 5:]], axis=3)])


@pytest.mark.parametrize("columns", [(), (3 * HIDDEN,)])
def test_quantized_attention(columns):
    x, x_scale, x_zero = quantized("uint8", BATCH, LENGTH, 5)
    w, w_scale, w_zero = quantized("uint8", 5, 3 * HIDDEN, parameters=columns)
    inputs = x, w, sample(3 * HIDDEN), x_scale / 4, w_scale, padding_mask("ends", 5), x_zero, w_zero
    past = sample(2, BATCH, HEADS, 2, SIZE)
    assert_agrees("QAttention", *inputs, past, num_heads=HEADS, unidirectional=1, n_outputs=2)


@pytest.mark.parametrize("mask", [None, "ends", "keys", "all"])
@pytest.mark.parametrize("cached", [0, 2])
@pytest.mark.parametrize("unidirectional", [0, 1])
def test_multi_head_self_attention(mask, cached, unidirectional):
    keys = cached + LENGTH
    past = sample(2, BATCH, HEADS, cached, SIZE) if cached else ()
    inputs = *sample(3, BATCH, LENGTH, HIDDEN), sample(3 * HIDDEN), padding_mask(mask, keys)
    attrs = {"num_heads": HEADS, "unidirectional": unidirectional, "n_outputs": 3}
    assert_agrees("MultiHeadAttention", *inputs, sample(BATCH, 1, LENGTH, keys), *past, **attrs)


@pytest.mark.parametrize(
    ("key", "value", "bias"),
    [
        ((BATCH, 5, HIDDEN), (BATCH, 5, 12), sample(28)),
        ((BATCH, HEADS, 5, SIZE), (BATCH, HEADS, 5, SIZE), None),
        ((BATCH, HEADS, 5, SIZE), (BATCH, HEADS, 5, SIZE), sample(24)),
    ],
)
def test_multi_head_cross_attention(key, value, bias):
    inputs = sample(BATCH, LENGTH, HIDDEN), sample(*key), sample(*value, seed=1), bias
    assert_agrees("MultiHeadAttention", *inputs, num_heads=HEADS, scale=0.3)


@pytest.mark.parametrize("length", [1, 2, 7])
def test_unidirectional_attention_on_another_number_of_keys(length):
    inputs = sample(BATCH, length, HIDDEN), *sample(2, BATCH, 5, HIDDEN)
    assert_agrees("MultiHeadAttention", *inputs, num_heads=HEADS, unidirectional=1)


def test_multi_head_attention_gives_its_scores():
    inputs = *sample(3, BATCH, LENGTH, HIDDEN), None, padding_mask("keys", LENGTH)
    model, feeds = vendor_model("MultiHeadAttention", *inputs, num_heads=HEADS, n_outputs=4)
    model.graph.output[3].type.tensor_type.elem_type = 1  # onnxruntime can't infer it.
    assert_same(run(model, feeds), run_onnxruntime(model, feeds))


def test_packed_inputs_mean_the_same_as_separate_ones():
    packed = sample(BATCH, LENGTH, HEADS, 3, SIZE)
    q, k, v = np.moveaxis(packed, 3, 0).reshape(3, BATCH, LENGTH, HIDDEN)
    bias = sample(3 * HIDDEN)
    _, expected = on_both("MultiHeadAttention", q, k, v, bias, num_heads=HEADS)
    for inputs in (packed, None), (q, packed[:, :, :, 1:]):
        y = run(*vendor_model("MultiHeadAttention", *inputs, None, bias, num_heads=HEADS))
        assert_same(y, expected)


def test_rotary_inside_attention_is_refused():
    with pytest.raises(pyonnx.Error, match="do_rotary"):
        run(*vendor_model("Attention", sample(1, 1, 4), sample(4, 12), num_heads=1, do_rotary=1))
