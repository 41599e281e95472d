"""Mixed-precision files, and the report of what a precision loses."""

import json

import numpy as np
import onnx
import pytest

import pyonnx
from pyonnx.cli import main
from pyonnx.tools.losses import measure_losses
from tests.support import assert_same, describe, run, run_onnxruntime, sample
from tests.text_models import text_model

FEEDS = {"i": np.array([[3, 0, 99, 7]])}
WEIGHTS = {"table": sample(100, 64), "g": sample(64)}
WEIGHTS |= {name: sample(64, 64, seed=seed) / 8 for seed, name in enumerate("uvw")}


def decoder(text="", **weights):
    text = f"""
        e = Gather(table, i)
        [up] p = MatMul(e, u)
        s = Sigmoid(p) [gate] m = Mul(p, s) t = Tanh(m)
        [down] d = MatMul(t, v)
        a = Add(d, e) b = Add(a, g) n = LayerNormalization(b, g)
        [head] {text or "y = MatMul(n, w)"}
    """
    model = text_model(text, FEEDS, constants=WEIGHTS | weights)
    model.graph.output[0].CopyFrom(describe("y", sample(1, 4, 64)))
    return model


def narrow_operators(model):
    """The operators, other than Cast, that make float16."""
    graph = onnx.shape_inference.infer_shapes(model, check_type=True, strict_mode=True).graph
    narrow = {v.name for v in graph.value_info if v.type.tensor_type.elem_type == 10}
    return [n.op_type for n in graph.node if n.output[0] in narrow and n.op_type != "Cast"]


def test_the_file_is_standard_half_the_size_and_right():
    model = decoder()
    half = pyonnx.optimize(model, precision="fp16")
    onnx.checker.check_model(half, full_check=True)
    assert half.ByteSize() < 0.53 * model.ByteSize()
    assert (half.graph.input, half.graph.output) == (model.graph.input, model.graph.output)
    assert narrow_operators(half) == ["Gather", "Sigmoid", "Mul", "Tanh"]
    for engine in (run, run_onnxruntime):
        assert_same(engine(half, FEEDS), run(model, FEEDS), 0, 0.01)


def test_kept_nodes_and_weights_that_overflow_stay_float32():
    model = decoder(w=WEIGHTS["w"] * 1e6)
    half = pyonnx.optimize(model, precision="fp16", keep_float32=["up", "gate"])
    assert {x.name for x in half.graph.initializer if x.data_type == 10} == {"table", "v"}
    assert narrow_operators(half) == ["Gather"]


@pytest.mark.parametrize(
    "text",
    [
        "k = Tanh(n) q = Add(k, -3e38) y = Softmax(q)",
        "k = Abs(n) q = Add(k, 1e-12) y = Div(n, q)",
        "k = Mul(n, 300.0) q = Mul(k, k) y = Add(q, n)",
    ],
)
def test_masks_epsilons_and_squares_stay_float32(text):
    half = pyonnx.optimize(decoder(text), precision="fp16")
    assert narrow_operators(half) == ["Gather", "Sigmoid", "Mul", "Tanh"]


def test_a_file_cannot_be_bfloat16():
    with pytest.raises(pyonnx.InputError, match="'int8', 'int4', not 'bf16'"):
        pyonnx.optimize(decoder(), precision="bf16")


def test_losses_name_the_node_that_loses_and_the_one_that_overflows():
    feeds, constants = {"x": sample(4, 64)}, {"g": sample(64)}
    text = """
        [offset] a = Sub(x, 500.0) [first] n = LayerNormalization(a, g)
        r = Relu(n) [huge] b = Mul(r, 60000.0) y = LayerNormalization(b, g)
    """
    losses = measure_losses(text_model(text, feeds, constants=constants), feeds, "fp16")
    assert [output.name for output in losses.outputs] == ["y"]
    assert 0.9 < losses.outputs[0].cosine < 0.999
    assert losses.nodes[0].node == "first"
    assert [(found.node, found.contained) for found in losses.overflows] == [("huge", True)]


def test_commands(tmp_path, capsys):
    source, half = str(tmp_path / "model.onnx"), str(tmp_path / "half.onnx")
    onnx.save(decoder(), source)
    assert main(["optimize", source, half, "--precision", "fp16", "--keep-float32", "Tanh"]) == 0
    assert narrow_operators(onnx.load(half)) == ["Gather", "Sigmoid", "Mul"]
    assert main(["run", source, "--precision", "bf16", "--keep-float32", "up,down"]) == 0
    assert main(["verify", source, "--precision", "fp16"]) == 0
    assert "nodes that lose most" in capsys.readouterr().out
    assert main(["verify", source, "--precision", "bf16", "--json"]) == 0
    assert 0.999 < json.loads(capsys.readouterr().out)["outputs"][0]["cosine"] < 1
    assert main(["verify", source, "--precision", "fp16", "--tolerance", "1e-9"]) == 1
    assert "leave --tolerance out" in capsys.readouterr().err
    assert main(["run", source, "--keep-float32", "nothing"]) == 1
    assert "'nothing'" in capsys.readouterr().err
