"""One case of each kind of fault that the fuzzers have found."""

import numpy as np
import pytest

import pyonnx
from pyonnx.passes import pipeline
from tests.support import assert_same, node_model, parse_model, run, sample

IMAGE, KERNEL, MATRIX = sample(1, 2, 5, 5), sample(3, 2, 3, 3), sample(4, 4)
STEPS, CELL = sample(3, 1, 4), sample(1, 4, 4)
CODES = np.ones((4, 4), np.int8)
HEADS = {"kv_num_heads": 2, "q_num_heads": 2, "update_rule": "linear"}
VENDOR = {"domain": "com.microsoft"}


def invalid(message, *arguments, **options):
    return pytest.param(message, arguments, options, id=f"{arguments[0]}: {message}")


INVALID_NODES = [
    invalid("2 outputs", "Relu", MATRIX, n_outputs=2),
    invalid("2 outputs", "Conv", IMAGE, KERNEL, constant=[1], n_outputs=2),
    invalid("3 outputs", "TopK", MATRIX, np.array([1]), n_outputs=3),
    invalid("3 outputs", "RNN", STEPS, CELL, CELL, constant=[1, 2], hidden_size=4, n_outputs=3),
    invalid("2 outputs", "Constant", value_ints=[1], n_outputs=2),
    invalid("required", "Identity"),
    invalid("required", "Identity", None),
    invalid("required", "RNN", None, CELL, CELL, constant=[1, 2], opset=6),
    invalid("one dtype", "MatMulInteger", CODES, CODES, None, np.int64(-300), constant=[1, 3]),
    invalid("heads", "LinearAttention", *[STEPS[:, :0]] * 3, opset=29, **HEADS, v_num_heads=2**32),
    invalid("list of int", "ReduceMean", MATRIX, opset=13, axes=[1.0]),
    invalid("list of str", "RNN", STEPS, CELL, CELL, constant=[1, 2], activations=[1]),
    invalid("list of str", "RNN", STEPS, CELL, CELL, opset=6, activations=[1]),
    invalid("list of int", "FusedConv", IMAGE, KERNEL, constant=[1], pads=1, **VENDOR),
    invalid("unknown attribute", "FusedGemm", MATRIX, MATRIX, activation="Relu", gain=1, **VENDOR),
    invalid("storage_order", "MaxPool", IMAGE, kernel_shape=[2, 2], storage_order=2),
    invalid("1000", "LayerNormalization", MATRIX, MATRIX[0], stash_type=1000),
]


@pytest.mark.parametrize("optimize", ["none", "all"])
@pytest.mark.parametrize(("message", "arguments", "options"), INVALID_NODES)
def test_an_invalid_node_is_refused(message, arguments, options, optimize):
    with pytest.raises(pyonnx.Error, match=message):
        run(*node_model(*arguments, **options), optimize=optimize)


def test_a_bound_of_clip_is_one_number():
    with pytest.raises(pyonnx.Error, match="one element"):
        run(*node_model("Clip", MATRIX, MATRIX[0]), optimize="none")


def test_a_bound_of_clip_adds_no_axis():
    model = parse_model(
        """g (float x) => (y) <float[1] low = {0}> {
            t = Sin(x)
            y = Clip(t, low)
        }"""
    )
    assert_same(run(model, {"x": np.float32(-1)}), [np.zeros((), np.float32)])


@pytest.mark.parametrize("op_type", ["Elementwise", "Custom", "Conv"])
def test_a_file_has_no_use_of_our_own_operators(op_type):
    with pytest.raises(pyonnx.UnsupportedError, match=op_type):
        run(*node_model(op_type, IMAGE, KERNEL, domain="pyonnx"))


def test_a_fusion_leaves_an_invalid_node_to_name_itself():
    model = parse_model(
        """g (float[1, 2, 5, 5] x) => (y) <float w = {1}, float s = {2}> {
            [odd] t = Conv(x, w)
            y = Mul(t, s)
        }"""
    )
    with pytest.raises(pyonnx.Error, match="odd"):
        run(model, {"x": IMAGE})


def test_so_does_a_simplification():
    model = parse_model(
        """g (float[4, 4] x) => (y) <int64[1] at = {0}, int64[1] one = {1}, float[1] far = {1e30}> {
            [odd] t = Slice(x, one, far, one)
            y = Slice(t, at, one, at)
        }"""
    )
    with pytest.raises(pyonnx.Error, match="odd"):
        run(model, {"x": MATRIX})


def test_a_huge_window_costs_only_the_cells_that_it_covers():
    attrs = {"auto_pad": "SAME_UPPER", "count_include_pad": 1, "kernel_shape": [2**40]}
    (y,) = run(*node_model("AveragePool", np.ones((1, 1, 4), np.float32), **attrs))
    np.testing.assert_array_equal(y, np.full((1, 1, 4), 2.0**-38))


@pytest.mark.parametrize("size", [1, 5000])
@pytest.mark.parametrize("dtype", [np.float32, np.int64])
def test_more_axes_than_numpy_can_iterate_over(size, dtype):
    x = np.ones((*[1] * 50, size), dtype)
    assert_same(run(*node_model("Mul", x + 1, x, constant=[1])), [x + 1])


def test_a_failing_pass_gives_a_remedy_that_works(monkeypatch):
    monkeypatch.setattr(pipeline.simplifications, "simplify", lambda *_: [][0])
    model, feeds = node_model("Neg", MATRIX)
    with pytest.raises(pyonnx.ModelError, match='optimize="none"'):
        run(model, feeds)
    assert_same(run(model, feeds, optimize="none"), [-MATRIX])


def test_packed_weights_take_eight_axes_and_numpy_takes_more():
    x = sample(*[1] * 7, 2, 4)
    model, feeds = node_model("MatMul", x, MATRIX, constant=[1])
    assert_same(run(model, feeds), [x @ MATRIX])
    model.graph.input[0].type.tensor_type.ClearField("shape")
    with pytest.raises(pyonnx.InputError, match=r"at most 8 axes; .* declare the ranks"):
        run(model, feeds)
    assert_same(run(model, feeds, disable=["matmul_kernel"]), [x @ MATRIX])
