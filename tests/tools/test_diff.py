"""`diff` finds each change, and nothing else, under any names and in any order of nodes."""

import random

import numpy as np
import onnx
import pytest
from onnx import helper

from pyonnx.formats import read_model
from pyonnx.tools.diff import LABEL, diff
from tests.support import make_model, parse_model, sample


def renamed(model):
    """The same model with other names, and the nodes of its main graph shuffled."""
    model = onnx.ModelProto.FromString(model.SerializeToString())

    def rename(graph):
        for item in (*graph.input, *graph.output, *graph.initializer):
            item.name = f"{item.name[::-1]}'"
        for node in graph.node:
            node.name = f"n{node.output[0]}"
            for names in (node.input, node.output):
                names[:] = [name and f"{name[::-1]}'" for name in names]
            for attribute in node.attribute:
                if attribute.HasField("g"):
                    rename(attribute.g)

    rename(model.graph)
    nodes = random.Random(0).sample(list(model.graph.node), len(model.graph.node))
    model.graph.ClearField("node")
    model.graph.node.extend(nodes)
    return model


def differences(old, new):
    return [d for d in diff(read_model(old), read_model(renamed(new))) if d.kind != LABEL]


def graph(body, inputs="float[n, 4] x", opset=18):
    return parse_model(f"g ({inputs}) => (y) {{ {body} }}", {"": opset, "my": 1})


def layers(seeds):
    nodes, weights, last = [], {}, "x"
    for i, seed in enumerate(seeds):
        weights[f"w{i}"] = sample(4, 4, seed=seed)
        nodes.append(helper.make_node("MatMul", [last, f"w{i}"], [f"p{i}"]))
        nodes.append(helper.make_node("Relu", [f"p{i}"], [last := f"r{i}"]))
    return make_model(nodes, {"x": sample(1, 4)}, [last], weights)


BRANCHES = """a = Abs(x) b = Abs(x) y = If(c) <
    then_branch = t () => (u) { u = Sub(a, b) },
    else_branch = e () => (v) { v = LeakyRelu<alpha = 0.5>(b) }>"""
WITH_FLAG = "float[4] x, bool c"


@pytest.mark.parametrize(
    "model",
    [
        layers([1, 1, 1, 2]),
        graph("a = Neg(x) b = Neg(x) c = Abs(a) d = Abs(b) y = Sub(c, d)"),
        graph("a = my.Thing<limit = nan>(x) y = Add(a, a)"),
        graph(BRANCHES, WITH_FLAG),
    ],
)
def test_names_and_order_make_no_difference(model):
    assert differences(model, model) == []


def test_a_default_equals_its_omission():
    assert differences(graph("y = Softmax(x)"), graph("y = Softmax<axis = -1>(x)")) == []


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("a = Relu(x) y = Neg(a)", "a = Tanh(x) y = Neg(a)", [("node", "Relu", "Tanh")]),
        ("y = Elu(x)", "y = Elu<alpha = 2.0>(x)", [("attribute", "1", "2")]),
        (
            "y = Elu<alpha = 0.5>(x)",
            "y = Elu<alpha = 0.50000006>(x)",
            [("attribute", "0.5", "0.5000000596046448")],
        ),
        (
            "y = Flatten(x)",
            "y = Flatten<axis = 0>(x)",
            [("attribute", "1", "0")],
        ),
        (
            "y = Cast<to = 1>(x)",
            "y = Cast<to = 7>(x)",
            [("attribute", "1", "7"), ("shape", "float32[n, 4]", "int64[n, 4]")],
        ),
        (
            "a = Abs(x) y = Sub(a, x)",
            "a = Abs(x) y = Sub(x, x)",
            [("node", "Abs", "absent"), ("connection", "'a' (Abs)", '"x\'" (input)')],
        ),
    ],
)
def test_one_change(old, new, expected):
    assert [(d.kind, d.old, d.new) for d in differences(graph(old), graph(new))] == expected


def test_swapped_operands():
    old, new = (graph(f"a = Abs(x) y = Sub({operands})") for operands in ("a, x", "x, a"))
    assert [d.kind for d in differences(old, new)] == ["connection"] * 2


def test_a_changed_weight_is_measured():
    old, new = layers([1, 2, 3]), layers([1, 2, 3])
    weight = sample(4, 4, seed=2)
    weight[1, 2] += 0.25
    new.graph.initializer[1].raw_data = weight.tobytes()
    (found,) = differences(old, new)
    assert (found.kind, found.detail) == ("weight", "1 of 16 elements differ, by at most 0.25")
    assert found.where.startswith("'w1'")


def test_retraining_changes_only_weights():
    assert [d.kind for d in differences(layers([1, 2, 3]), layers([4, 5, 6]))] == ["weight"] * 3


def test_an_inserted_layer_does_not_shift_the_rest():
    found = differences(layers([1, 2, 3, 4]), layers([1, 9, 2, 3, 4]))
    assert sorted(d.new for d in found if d.kind == "node") == ["MatMul", "Relu"]
    assert [d.kind for d in found] == ["node", "node", "connection"]


def test_a_change_inside_a_branch():
    old, new = graph(BRANCHES, WITH_FLAG), graph(BRANCHES.replace("0.5", "0.25"), WITH_FLAG)
    assert [(d.kind, d.old, d.new) for d in differences(old, new)] == [("attribute", "0.5", "0.25")]


def test_interface_and_opset():
    found = differences(graph("y = Neg(x)"), graph("y = Neg(x)", "float[m, 5] x", opset=13))
    assert [d.kind for d in found] == ["interface", "opset", "shape"]
    assert differences(graph("y = Neg(x)"), graph("y = Neg(x)", "float[m, 4] x")) == []


def test_strings_and_empty_weights():
    def holding(array):
        return make_model([helper.make_node("Identity", ["w"], ["y"])], {}, ["y"], {"w": array})

    (found,) = differences(*(holding(np.array(["a", text], object)) for text in "bc"))
    assert found.detail == "1 of 2 elements differ"
    assert differences(holding(sample(0, 2)), holding(sample(0, 2))) == []


def test_an_unread_output_counts_as_it_may_change_the_others():
    halves, thirds = (graph(f"{parts} = Split(x)", opset=13) for parts in ("y, a", "y, a, b"))
    assert [(d.kind, d.old, d.new) for d in differences(halves, thirds)] == [
        ("attribute", "2", "3")
    ]


def test_an_omitted_output_does_not_count():
    plain, omitted = graph("y = Dropout(x)"), graph("y = Dropout(x)")
    omitted.graph.node[0].output.append("")
    assert not differences(plain, omitted)
