"""The counts and estimates of `inspect`."""

import pytest

from pyonnx.formats import read_model
from pyonnx.tools.inspect import classify_nodes, summarise
from tests.support import node_model, parse_model, sample


def summary_of(text, **shapes):
    return summarise(read_model(parse_model(text, {"": 11, "my": 1})), shapes)


@pytest.mark.parametrize(
    ("op_type", "shapes", "attrs", "multiply_adds"),
    [
        ("MatMul", [(7, 2, 3), (3, 5)], {}, 7 * 2 * 3 * 5),
        ("Gemm", [(3, 2), (3, 5)], {"transA": 1}, 2 * 3 * 5),
        ("Conv", [(1, 4, 9, 9), (6, 2, 3, 3)], {"group": 2}, 6 * 7 * 7 * 2 * 9),
        ("ConvTranspose", [(1, 4, 5), (4, 6, 3)], {"strides": [2]}, 4 * 5 * 6 * 3),
        ("LSTM", [(5, 2, 3), (1, 16, 3), (1, 16, 4)], {"hidden_size": 4}, 5 * 2 * 16 * 7),
        ("Attention", [(1, 2, 3, 8), (1, 2, 5, 8), (1, 2, 5, 8)], {}, 2 * 3 * 5 * 16),
        ("Einsum", [(7, 2, 3), (3, 5)], {"equation": "...ij,jk->...ik"}, 7 * 2 * 3 * 5),
        ("Relu", [(3, 3)], {}, 0),
    ],
)
def test_flops(op_type, shapes, attrs, multiply_adds):
    model, _ = node_model(op_type, *(sample(*shape) for shape in shapes), **attrs)
    summary = summarise(read_model(model), {})
    assert (summary.flops, summary.nodes_of_unknown_flops) == (2 * multiply_adds, 0)


def test_parameters_and_peak_memory_for_given_shapes():
    text = """g (float[n, 2] x, float[n, 2] z) => (y) <float[2] w = {1, 2}> {
        a = Mul(x, w) b = Add(a, w) y = Concat<axis = 0>(b, z)
    }"""
    summary = summary_of(text, x=(10, 2))
    assert (summary.parameters, summary.weight_bytes) == (2, 8)
    assert summary.peak_memory_bytes == 8 + 80 + 80 + 160  # w, b, z and y.
    assert str(summary.outputs[0].sized) == "float32[20, 2]"
    assert summary_of(text).peak_memory_bytes == 8 + 32


def test_operators_are_counted_as_the_file_has_them():
    summary = summary_of("g (float[2, 3, 4] x) => (y) { y = Softmax<axis = 1>(x) }")
    assert summary.operators == {"Softmax": 1}
    assert str(summary.outputs[0].sized) == "float32[2, 3, 4]"


def test_unsupported_operators_are_listed_and_the_rest_is_estimated():
    text = """g (float[2, 2] x, bool c) => (y) {
        a = MatMul(x, x)
        b = my.Thing<links = [1]>(a)
        y = If(c) <then_branch = t () => (u) { u = my.Thing(b) },
                   else_branch = e () => (v) { v = Relu(b) }>
    }"""
    summary = summary_of(text)
    assert (summary.unsupported, summary.flops) == ({"my.Thing": 2}, 16)
    assert summary.nodes_of_unknown_flops == 2
    classes = {
        n.op: n.precision_class
        for n in classify_nodes(read_model(parse_model(text, {"": 11, "my": 1})))
    }
    assert classes == {"MatMul": "float32", "my.Thing": "other", "If": "other", "Relu": "safe"}


def test_an_if_costs_its_costlier_branch():
    summary = summary_of("""g (float[2, 2] x, bool c) => (y) {
        y = If(c) <then_branch = t () => (u) { u = MatMul(x, x) },
                   else_branch = e () => (v) { w = MatMul(x, x) v = MatMul(w, x) }>
    }""")
    assert summary.flops == 32


def test_shapes_that_cannot_work_are_reported():
    (fault,) = summary_of("g (float[n, 3] x) => (y) { y = MatMul(x, x) }", x=(2, 3)).faults
    assert "node 'y' (MatMul) can't run on float32[2, 3], float32[2, 3]" in fault
