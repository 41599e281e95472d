"""Attention, normalisations, reductions and pools."""

import numpy as np
import pytest

from pyonnx.ops.core.registry import MICROSOFT
from tests.backends.gpu.support import check, check_node, kernels_of
from tests.support import sample
from tests.text_models import text_model

ATTENTION = """t = Transpose<perm=[0, 1, 3, 2]>(k) p = MatMul(q, t) s = Mul(p, 0.2) b = Add(s, mask)
    w = Softmax(b) y = MatMul(w, v)"""


@pytest.mark.parametrize(("queries", "keys", "form"), [(37, 70, "blocked"), (3, 300, "thin")])
@pytest.mark.parametrize("hidden", [-np.inf, np.finfo("f4").min, -1e4])
def test_attention_under_masks(queries, keys, form, hidden):
    mask = np.where(sample(queries, keys) > 0, 0, hidden).astype("f4")
    mask[0, : keys - 2], mask[0, -1] = hidden, 0  # Whole blocks are hidden.
    mask[1] = 0 if hidden == -1e4 else hidden
    feeds = {"q": sample(2, 2, queries, 38), "k": sample(2, 2, keys, 38, seed=1)}
    feeds |= {"v": sample(2, 2, keys, 41), "mask": mask}
    assert f"attention {form}" in kernels_of(check(text_model(ATTENTION, feeds), feeds), feeds)


@pytest.mark.parametrize(
    ("new", "past", "ends"), [(1, 40, [41, 7]), (35, 0, [35, 20]), (6, 5, [11, 11])]
)
def test_group_query_attention(new, past, ends):
    caches = sample(2, 2, past, 16), sample(2, 2, past, 16, seed=1)
    lengths, total = np.array(ends, "i4") - 1, np.array(past + new, "i4")
    inputs = (
        sample(2, new, 128),
        None,
        None,
        *caches,
        lengths,
        total,
        sample(50, 4),
        sample(50, 4, seed=1),
    )
    attrs = {"num_heads": 4, "kv_num_heads": 2, "do_rotary": 1, "local_window_size": 30}
    check_node("GroupQueryAttention", *inputs, n_outputs=3, domain=MICROSOFT, atol=1e-4, **attrs)


@pytest.mark.parametrize(("shape", "axis"), [((5, 3), -1), ((3, 2100), -1), ((4, 9, 2), 1)])
def test_softmax(shape, axis):
    x = 30 * sample(*shape)
    x[0], x[1, 0], x[2, 1] = -np.inf, -np.inf, np.nan
    check_node("Softmax", x, axis=axis)


def test_a_large_mean_costs_no_digits():
    x = 1e4 + sample(2, 6, 131)
    check_node("LayerNormalization", x, sample(131), sample(131, seed=1), atol=1e-4)
    check_node("GroupNormalization", x, sample(6), sample(6, seed=1), num_groups=2, atol=2e-3)


def test_other_normalisations():
    x = sample(2, 6, 12)
    check_node("RMSNormalization", x, sample(12))
    check_node("LayerNormalization", x, sample(2, 1, 12), n_outputs=3)
    check_node("LpNormalization", 1e25 * x, axis=1)


@pytest.mark.parametrize("axes", [[0], [2], [0, 2], [0, 1, 2]])
def test_reductions(axes, limits):
    limits(full_grid=256)
    x = sample(600, 5, 7)
    check_node("ReduceMean", x, np.array(axes), constant=[1])
    x[3, 2, 1] = np.nan
    check_node("ReduceMax", x, np.array(axes), constant=[1], keepdims=0)


def test_log_sum_exp_at_the_ends_of_the_range():
    ends = np.array([np.finfo("f4").min, np.finfo("f4").max, -np.inf, np.inf, 1], "f4")
    check_node("ReduceLogSumExp", np.stack([ends, ends]), np.array([0]), constant=[1])


@pytest.mark.parametrize("last", [0, 1])
def test_searches_break_ties_as_numpy_does(last):
    x = np.round(sample(4, 700))
    x[1, [5, 600]] = np.nan
    check_node("ArgMax", x, axis=1, select_last_index=last)


def test_running_sums():
    check_node("CumSum", np.arange(420).reshape(140, 3), np.array(0), exclusive=1, reverse=1)


def test_pools():
    x = sample(2, 5, 8, 9)
    window = {"kernel_shape": [3, 2], "strides": [2, 2], "pads": [1, 0, 1, 1], "ceil_mode": 1}
    check_node("AveragePool", x, count_include_pad=1, **window)
    check_node("AveragePool", x, kernel_shape=[200, 200], strides=[200, 200], ceil_mode=1)
    x[0, 0, :4], x[1, 1, 2, 2] = -np.inf, np.nan
    check_node("MaxPool", x, **window)


@pytest.mark.parametrize("queries", [3, 9])
def test_attention_that_clears_its_weights(queries):
    feeds = {
        "q": sample(2, 2, queries, 8),
        "k": sample(2, 2, 37, 8, seed=1),
        "v": sample(2, 2, 37, 8),
    }
    feeds["hidden"] = sample(2, 1, queries, 37) > 0
    feeds["hidden"][0, 0, 1] = True
    text = """t = Transpose<perm=[0, 1, 3, 2]>(k) p = MatMul(q, t) s = Mul(p, 0.2)
        b = Where(hidden, -2.0, s) w = Softmax(b) c = Where(hidden, 0.0, w) y = MatMul(c, v)"""
    assert "attention" in kernels_of(check(text_model(text, feeds), feeds), feeds)
