"""Plans, transfers, limits, the nodes that the CPU takes, and errors."""

import pickle
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest

import pyonnx
from pyonnx import cli
from pyonnx.backends import backend_for
from pyonnx.compat import api
from pyonnx.ops import OPERATORS
from pyonnx.session import engine_of
from tests.backends.gpu.support import check, counting, device, gpu, open_session, run_numpy
from tests.support import assert_same, node_model, parse_model, sample
from tests.text_models import text_model

ENCODER = """e = Gather(table, ids) n = LayerNormalization(e, gain) p = MatMul(n, w)
    h = Reshape(p, [0, 0, 2, 8]) q = Transpose<perm=[0, 2, 1, 3]>(h)
    k = Transpose<perm=[0, 2, 3, 1]>(h)
    s = MatMul(q, k) a = Softmax(s) o = MatMul(a, q) size = Shape(ids) length = Gather(size, 1)
    steps = Range(0, length, 1) f = Cast<to=1>(steps) column = Unsqueeze(f, [1]) t = Add(o, column)
    y = ReduceMean(t, [2])"""


def tokens(length):
    return {"ids": np.arange(length)[None] % 20}


@pytest.fixture(scope="module")
def encoder():
    constants = {"table": sample(20, 16), "gain": sample(16), "w": sample(16, 16) / 4}
    return text_model(ENCODER, tokens(1), constants=constants, shapes={"ids": [1, "length"]})


def mixed():
    feeds = {"x": sample(3, 4)}
    text = """a = Relu(x) b = Acos(a) c = Neg(x) d = Asin(c) e = Exp(b) f = Softmax(x) g = Cosh(f)
        y = Sum(e, d, g)"""
    return text_model(text, feeds), feeds


def test_a_second_run_only_replays(encoder):
    session = check(encoder, tokens(9))
    with counting() as counts:
        session.run(None, tokens(9))
    assert (counts["submissions"], counts["uploads"], counts["read-backs"]) == (1, 1, 1)
    assert not counts["bind groups"]


def test_a_new_length_compiles_no_shader(encoder):
    session = check(encoder, tokens(7))
    for length in (1, 2, 16, 133):
        with counting() as counts:
            outputs = session.run(None, tokens(length))
        assert_same(outputs, run_numpy(encoder, tokens(length)), atol=1e-4)
        assert not counts["shaders"]


def test_plans_and_buffers_are_bounded():
    model = text_model("y = Relu(x)", {"x": sample(1)}, shapes={"x": ["n"]})
    session = open_session(model)
    for length in range(1000, 2000, 20):
        session.run(None, {"x": sample(length)})
    context = engine_of(session)._executors[0].context
    assert len(context._recordings) < 40
    assert len(context._pooled) < 12


def test_sizes_that_are_fed_or_computed_decide_the_plan():
    feeds = {"x": np.array([1.0, 2.0], "f4"), "to": np.array([2, 1])}
    text = """r = Reshape(x, to) s = ReduceSum<keepdims=0>(x) n = Range(0.0, s, 1.0) y = Neg(n)"""
    model = text_model(text, feeds, "r y")
    session = open_session(model)
    for given in (feeds, {"x": 2 * feeds["x"], "to": np.array([1, 2])}, feeds):
        assert_same(session.run(None, given), run_numpy(model, given))


def test_the_cpus_nodes_run_in_one_stretch():
    model, feeds = mixed()
    session = open_session(model)
    with counting() as counts:
        assert_same(session.run(None, feeds), run_numpy(model, feeds))
    assert (counts["submissions"], counts["read-backs"]) == (2, 2)
    steps = session.profile(feeds).steps
    assert {step.op for step in steps if step.device == "cpu"} == {"Acos", "Asin", "Cosh"}
    assert all(step.seconds > 0 for step in steps if step.op == "Softmax")


def test_the_cpus_own_kernels_serve():
    feeds = {"x": sample(3, 9)}
    model = text_model("r = Neg(x) v, i = TopK(r, [2]) y = Exp(v)", feeds, "y i")
    session = open_session(model)
    assert_same(session.run(None, feeds), run_numpy(model, feeds))
    assert "numpy" not in {step.kernel for step in session.profile(feeds).steps}


def test_subgraphs():
    model = parse_model("""g (float[3] x, bool c, int64 n) => (float[3] y, float[3] z) {
        r = Relu(x)
        y = If(c) <then_branch = a () => (float[3] t) { t = Exp(r) },
                   else_branch = b () => (float[3] e) { e = Neg(r) }>
        z = Loop(n, , y) <body = l (int64 i, bool go, float[3] s) => (bool on, float[3] next) {
            on = Identity(go) next = Add(s, r) }>
    }""")
    session = open_session(model)
    for condition in (True, False, True):
        feeds = {"x": sample(3), "c": np.array(condition), "n": np.array(3)}
        assert_same(session.run(None, feeds), run_numpy(model, feeds))


def test_results_belong_to_the_caller_and_threads_may_overlap(encoder):
    session = pickle.loads(pickle.dumps(open_session(encoder)))
    lengths = [3, 5, 3, 9] * 3
    with ThreadPoolExecutor(3) as pool:
        results = list(pool.map(lambda length: session.run(None, tokens(length)), lengths))
    for length, outputs in zip(lengths, results):
        assert outputs[0].flags.writeable and outputs[0].flags.c_contiguous
        assert_same(outputs, run_numpy(encoder, tokens(length)))


def test_weights_larger_than_a_binding_are_cut(limits):
    limits(binding=8192)
    feeds, constants = (
        {"ids": np.array([0, 199, -70])},
        {"t": sample(200, 24), "w": sample(24, 202)},
    )
    check(text_model("e = Gather(t, ids) y = MatMul(e, w)", feeds, constants=constants), feeds)


def test_a_tensor_larger_than_a_binding_is_the_cpus(limits):
    limits(binding=8192)
    feeds = {"x": sample(60, 1)}
    model = text_model("t = Transpose(x) p = Mul(x, t) s = ReduceSum(p, [0]) y = Abs(s)", feeds)
    assert_same(open_session(model).run(None, feeds), run_numpy(model, feeds))


@pytest.mark.parametrize(
    "node",
    [("Expand", sample(60, 1), np.array([60, 60])), ("Transpose", sample(*[2] * 9))],
    ids=["larger than a binding", "with nine axes"],
)
def test_a_view_that_cant_be_copied_is_the_cpus(node, limits):
    limits(binding=8192)
    model, feeds = node_model(*node)
    assert_same(open_session(model).run(None, feeds), run_numpy(model, feeds))


def test_more_operands_than_a_shader_has_parameters_for_are_the_cpus():
    model, feeds = node_model("Sum", *(sample(3, seed=seed) for seed in range(29)))
    assert_same(open_session(model).run(None, feeds), run_numpy(model, feeds))


def test_a_long_dispatch_is_folded(limits):
    limits(groups=4)
    check(*node_model("Neg", sample(11 * 1024 - 3)))


def test_bad_devices_are_named():
    model, _ = mixed()
    with pytest.raises(pyonnx.InputError, match="must be 'cpu', 'gpu' or 'gpu:NAME'"):
        pyonnx.InferenceSession(model, device="cuda")
    with pytest.raises(pyonnx.InputError, match="only 'fp32' and 'fp16'"):
        open_session(model, precision="int8")
    with pytest.raises(pyonnx.DeviceError, match="no GPU adapter has 'abacus' in its name"):
        pyonnx.InferenceSession(model, device="gpu:abacus")
    if pyonnx.devices()[1].kind == "software":
        with pytest.raises(pyonnx.DeviceError, match="no hardware GPU adapter; install a driver"):
            pyonnx.InferenceSession(model, device="gpu")


def test_without_wgpu_there_is_only_the_cpu(monkeypatch):
    monkeypatch.setitem(sys.modules, "wgpu", None)
    assert [one.name for one in pyonnx.devices()] == ["cpu"]
    with pytest.raises(pyonnx.DeviceError, match="pip install 'wgpu"):
        pyonnx.InferenceSession(mixed()[0], device="gpu")


def test_a_lack_of_memory_is_named(monkeypatch):
    def refuse(**_):
        raise sys.modules["wgpu"].GPUOutOfMemoryError("Not enough memory left")

    model, feeds = mixed()
    session = open_session(model)
    with monkeypatch.context() as patch:
        patch.setattr(device().handle, "create_buffer", refuse)
        with pytest.raises(pyonnx.OutOfMemoryError, match="too little free memory"):
            session.run(None, feeds)
    assert_same(session.run(None, feeds), run_numpy(model, feeds))


def test_a_lost_device_is_named_and_a_new_session_works(monkeypatch):
    model, feeds = node_model("Neg", sample(3))
    device()
    monkeypatch.setattr("pyonnx.backends.gpu.backend._DEVICES", {})
    monkeypatch.setattr("pyonnx.backends.gpu.device._OPEN", set())
    session = check(model, feeds)
    session.run(None, feeds)
    backend_for(gpu()).device.handle.destroy()
    with pytest.raises(pyonnx.DeviceError, match=r"was lost.*make a new session"):
        session.run(None, feeds)
    check(model, feeds)


def test_the_commands(tmp_path, capsys):
    onnx.save(mixed()[0], path := str(tmp_path / "model.onnx"))
    assert cli.main(["devices"]) == 0
    assert gpu() in capsys.readouterr().out
    assert cli.main(["inspect", path, "--device", gpu()]) == 0
    shown = capsys.readouterr().out
    assert "3 on the cpu (stretches: 1)" in shown
    assert "no kernel for this operator" in shown
    assert cli.main(["profile", path, "--device", gpu()]) == 0
    assert "gpu: softmax" in capsys.readouterr().out


def test_the_drop_in_maps_the_webgpu_provider():
    model, feeds = mixed()
    provider = ("WebGpuExecutionProvider", {"adapter": gpu().removeprefix("gpu:")})
    session = api.InferenceSession(model.SerializeToString(), providers=[provider])
    assert session.get_providers() == [provider[0], "CPUExecutionProvider"]
    with counting() as counts:
        assert_same(session.run(None, feeds), run_numpy(model, feeds))
    assert counts["dispatches"]
    session.set_providers(["CPUExecutionProvider"])
    with counting() as counts:
        session.run(None, feeds)
    assert not counts


def test_steps_that_are_alike_keep_their_own_tensors():
    feeds = {"x": sample(4, 4), "z": sample(4, 4, seed=1)}
    text = """a = Neg(x) b = Neg(z) c = Sub(a, b) d = Sub(b, a) e = Sub(c, c) f = Sub(c, d)
        g = Transpose(d) h = Sub(f, g) i = Sub(h, 2.0) j = Sub(e, 3.0) k = Neg(i) y = Neg(k)
        l = Transpose(x) m = Transpose(z) n = Add(x, l) o = Add(x, m)"""
    check(text_model(text, feeds, "j y n o"), feeds, optimize="none")


def test_kernels_take_every_attribute_of_the_fused_operators():
    """One that a kernel didn't name would be ignored."""
    gpu()
    from pyonnx.backends.gpu.kernels import KERNELS

    for op, kernel in KERNELS.items():
        if op.startswith("pyonnx."):
            assert OPERATORS[op].form.attributes <= kernel.form.attributes, op
