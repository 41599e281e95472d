import numpy as np
import pytest

from tests.passes.fusions.support import Fused
from tests.support import sample

LAYER = """
    n = LayerNormalization(x, scale) h = MatMul(n, w) t = Sin(h) r = Add(t, other)
    y = Gather<axis={axis}>(r, index)
"""


def layer(index=0, axis=1, other=(2, 5, 8), outputs="y", **options):
    feeds = {"x": sample(2, 5, 8), "other": sample(*other, seed=1)}
    constants = {"scale": sample(8), "w": sample(8, 8), "index": np.array(index)}
    return Fused(LAYER.format(axis=axis), feeds, outputs, **options, **constants)


def rows_multiplied(graph):
    return graph.node("MatMul").output.tensor.shape[:2]


@pytest.mark.parametrize("index", [0, -1, [0]])
@pytest.mark.parametrize("other", [(2, 5, 8), (2, 1, 8), (8,), (5, 1)])
def test_only_the_gathered_row_is_multiplied(index, other):
    assert rows_multiplied(layer(index, other=other)) == (2, 1)
    assert rows_multiplied(layer(index, axis=-3, other=other)) == (1, 5)


def test_an_operand_may_turn_out_to_be_broadcast():
    graph = layer(-1, other=(2, 1, 8), shapes={"other": [2, "n", 8], "x": [2, "m", 8]})
    assert str(rows_multiplied(graph)) == "(2, min(m, 1))"


@pytest.mark.parametrize(
    "options",
    [
        {"index": 2},
        {"index": [0, 1]},
        {"axis": 2},
        {"outputs": "y t"},
        {"disable": ["unread_rows"]},
    ],
)
def test_near_misses_keep_every_row(options):
    assert rows_multiplied(layer(**options)) == (2, 5)


def test_a_value_that_also_serves_as_weights_keeps_every_row():
    text = "a = MatMul(x, w) b = MatMul(a, a) y = Gather(b, index)"
    graph = Fused(text, {"x": sample(4, 4)}, w=sample(4, 4, seed=1), index=np.array(0))
    assert [n.output.tensor.shape for n in graph.nodes if n.op == "MatMul"] == [(4, 4), (1, 4)]
