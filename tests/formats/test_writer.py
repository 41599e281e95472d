"""Turning the IR back into ONNX, and saving it."""

import os

import numpy as np
import onnx
import pytest
from onnx import helper

from pyonnx import FileError, UnsupportedError
from pyonnx.formats import read_model, save, saving, to_proto
from pyonnx.ir import Node
from pyonnx.passes.upgrade import upgrade
from tests.support import assert_same, make_model, parse_model, run, run_onnxruntime, sample

X = sample(2, 3)
WEIGHTS = sample(3, 400)


def rewritten(proto):
    model = read_model(proto)
    upgrade(model)
    written = to_proto(model, {"": 23})
    onnx.checker.check_model(written, full_check=True)
    return written


def test_interface_and_metadata_are_kept():
    proto = parse_model("""g (float[n, 3] x, float[3] w = {1, 2, 3}, seq(int64[?]) s)
        => (float[n, 3] y) { y = Add(x, w) }""")
    proto.producer_name, proto.producer_version, proto.domain = "maker", "1.2", "org.example"
    proto.model_version, proto.doc_string, proto.graph.doc_string = 7, "A model.", "A graph."
    proto.graph.input[0].doc_string = "An input."
    helper.set_model_props(proto, {"labels": "a,b"})
    written = rewritten(proto)
    for field in ("producer_name", "producer_version", "domain", "model_version", "doc_string"):
        assert getattr(written, field) == getattr(proto, field)
    assert written.metadata_props == proto.metadata_props
    for field in ("name", "doc_string", "input", "output"):
        assert getattr(written.graph, field) == getattr(proto.graph, field)
    assert [(opset.domain, opset.version) for opset in written.opset_import] == [("", 23)]
    assert_same(run(written, {"x": X, "s": []}), [X + np.float32([1, 2, 3])])


def test_outputs_that_are_inputs_constants_or_repeats():
    model = read_model(
        parse_model("""g (float[2, 3] x) => (float[2, 3] x, float[2, 3] a, float[2, 3] b,
            float[2, 3] c, float[1] w) <float[1] w = {4}> { a = Neg(x) b = Neg(x) c = Abs(x) }""")
    )
    x, a, _, _, w = model.graph.outputs
    model.graph.result.set_inputs([x, a, a, x, w])
    model.graph.tidy()
    written = to_proto(model, {"": 18})
    onnx.checker.check_model(written, full_check=True)
    assert [output.name for output in written.graph.output] == ["x", "a", "b", "c", "w"]
    assert_same(run_onnxruntime(written, {"x": X}), [X, -X, -X, X, np.float32([4])])


def test_subgraphs_with_captures_and_clashing_names():
    proto = parse_model("""g (int64 n, float[2, 3] x) => (float[2, 3] y, float[?, 2, 3] z) {
        t = Neg(x)
        y, z = Loop(n, , x) <body = b (int64 i, bool go, float[2, 3] x)
            => (bool go, float[2, 3] y, float[2, 3] t) {
            y = If(go) <
                then_branch = p () => (float[2, 3] r) { r = Add(x, t) },
                else_branch = q () => (float[2, 3] t) {}>
        }>
    }""")
    outputs = run_onnxruntime(rewritten(proto), {"n": np.array(3), "x": X})
    assert_same(outputs, [X - X - X - X, np.stack([-X] * 3)])


def test_a_weight_that_branches_share_is_written_once():
    proto = parse_model("""g (bool c, float[2, 3] x) => (float[2, 400] y) {
        y = If(c) <
            then_branch = p () => (float[2, 400] r) { r = MatMul(x, w) },
            else_branch = q () => (float[2, 400] r) { n = Neg(x) r = MatMul(n, w) }>
    }""")
    proto.graph.initializer.append(onnx.numpy_helper.from_array(WEIGHTS, "w"))
    written = rewritten(proto)
    assert written.ByteSize() < 1.5 * WEIGHTS.nbytes
    assert_same(run_onnxruntime(written, {"c": np.array(False), "x": X}), [-X @ WEIGHTS])


def written_node(op, opset=23, **attrs):
    model = read_model(make_model([], {"x": X}, ["x"]))
    model.graph.result.set_inputs(Node(op, model.graph.inputs, attrs).outputs)
    model.graph.tidy()
    return to_proto(model, {"": opset}).graph.node[0]


@pytest.mark.parametrize(
    ("op", "attrs", "expected"),
    [
        ("LeakyRelu", {"alpha": 2}, {"alpha": 2.0}),
        ("LeakyRelu", {"alpha": 0.01}, {}),
        ("Softmax", {"axis": np.int64(0)}, {"axis": 0}),
        ("Conv", {"auto_pad": "NOTSET", "pads": None, "strides": (), "group": 2}, {"group": 2}),
        ("ai.onnx.ml.Scaler", {"scale": (1, 2)}, {"scale": [1.0, 2.0]}),
        ("Cast", {"to": 1, "round_mode": "up"}, {"to": 1}),
        ("vendor.Thing", {"mode": "é", "flag": True}, {"mode": "é", "flag": 1}),
    ],
)
def test_attributes_follow_the_schema(op, attrs, expected):
    wanted = [helper.make_attribute(name, value) for name, value in expected.items()]
    assert list(written_node(op, **attrs).attribute) == wanted


def test_what_the_opset_lacks_is_refused():
    with pytest.raises(UnsupportedError, match=r"Gelu.* opset 18"):
        written_node("Gelu", opset=18)
    with pytest.raises(UnsupportedError, match="lacks 'round_mode'"):
        written_node("Cast", to=24, round_mode="down")


def product_model(weights=WEIGHTS):
    node = helper.make_node("MatMul", ["x", "w"], ["y"])
    return make_model([node], {"x": X}, ["y"], {"w": weights})


def test_saving_over_the_mapped_source(tmp_path):
    path = tmp_path / "model.onnx"
    save(product_model(), path)
    mapped = read_model(path)
    save(product_model(WEIGHTS[:, :2]), path)
    save(mapped, path)
    assert os.listdir(tmp_path) == ["model.onnx"]
    assert_same(run(path, {"x": X}), [X @ WEIGHTS])


def test_large_models_get_a_data_file_of_their_own(tmp_path, monkeypatch):
    monkeypatch.setattr(saving, "MAX_EMBEDDED_BYTES", 1000)
    first, second, proto = tmp_path / "a.onnx", tmp_path / "b.onnx", product_model()
    save(proto, second)
    assert proto == product_model()
    second.rename(first)  # It still uses b.onnx.data.
    save(product_model(-WEIGHTS), second)
    assert sorted(os.listdir(tmp_path)) == ["a.onnx", "b.onnx", "b.onnx.1.data", "b.onnx.data"]
    assert second.stat().st_size < 1000
    assert_same(run(first, {"x": X}), [X @ WEIGHTS])
    assert_same(run_onnxruntime(onnx.load(second), {"x": X}), [X @ -WEIGHTS])


@pytest.mark.parametrize("limit", [1000, saving.MAX_EMBEDDED_BYTES])
def test_a_full_disk_leaves_everything_as_it_was(tmp_path, monkeypatch, limit):
    def fail(descriptor):
        raise OSError(28, "No space left on device")

    path = tmp_path / "model.onnx"
    path.write_bytes(b"old")
    monkeypatch.setattr(saving, "MAX_EMBEDDED_BYTES", limit)
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(FileError, match=r"can't write .*model\.onnx.*No space left"):
        save(product_model(), path)
    assert os.listdir(tmp_path) == ["model.onnx"]
    assert path.read_bytes() == b"old"


def test_paths_that_cannot_be_written(tmp_path):
    for path in (tmp_path, tmp_path / "absent/model.onnx"):
        with pytest.raises(FileError, match="can't write"):
            save(product_model(), path)
