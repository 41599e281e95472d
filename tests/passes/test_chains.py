import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.passes.fusions.support import Fused
from tests.support import sample

X = {"x": sample(3, 50)}


def links(graph):
    return [[link.op for link in n.attrs["links"]] for n in graph.nodes if "links" in n.attrs]


def test_a_diamond_is_one_chain():
    graph = Fused("a = Sin(x) b = Abs(a) c = Neg(a) d = Less(b, x) y = Where(d, b, c)", X)
    assert graph.ops == ["Elementwise"]


def test_a_value_that_is_needed_elsewhere_ends_a_chain():
    text = "a = Sin(x) b = Abs(a) c = Cos(b) y = Neg(c)"
    assert links(Fused(text, X, "b y")) == [["Sin", "Abs"], ["Cos", "Neg"]]
    assert links(Fused(text, X, disable=["elementwise_chains"])) == []


def test_a_broadcast_operand_is_computed_once():
    graph = Fused("a = Exp(s) b = Mul(x, a) y = Sin(b)", X | {"s": sample(3, 1)})
    assert links(graph) == [["Mul", "Sin"]]


def test_other_dtypes_are_left_alone():
    assert links(Fused("a = Sin(x) y = Abs(a)", {"x": sample(5, dtype=np.float64)})) == []


@settings(max_examples=60)
@given(st.data())
def test_random_expressions_keep_their_values(data):
    shapes = [(2, 5, 40), (5, 1), (40,), (), (2, 1, 40)] * 3
    feeds = {f"x{i}": sample(*shape, seed=i) for i, shape in enumerate(shapes)}
    names, lines = list(feeds), []
    for i in range(data.draw(st.integers(2, 40))):
        op, arity = data.draw(st.sampled_from([("Sub", 2), ("Max", 3), ("Tanh", 1), ("Sum", 4)]))
        operands = [names[-1], *(data.draw(st.sampled_from(names)) for _ in range(arity - 1))]
        lines.append(f"v{i} = {op}({', '.join(operands)})")
        names.append(f"v{i}")
    assert len(Fused(" ".join(lines), feeds, names[-1]).ops) <= len(lines)
