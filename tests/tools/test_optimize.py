import numpy as np
import onnx
import pytest

import pyonnx
from tests.support import assert_same, node_model, parse_model, run_onnxruntime, sample

RMS_NORM = """
    two = Constant<value_float=2.>() tiny = Constant<value_float=1e-5>()
    square = Pow(x, two) mean = ReduceMean<axes=[-1]>(square) sum = Add(mean, tiny)
    root = Sqrt(sum) normal = Div(x, root) gate = Sigmoid(normal) y = Mul(normal, gate)"""


def checked(model, feeds, input_shapes=None):
    """The optimised model, once it is known to be valid and to agree on onnxruntime."""
    original = model.SerializeToString()
    optimized = pyonnx.optimize(model, input_shapes)
    assert model.SerializeToString() == original
    onnx.checker.check_model(optimized, full_check=True)
    assert_same(run_onnxruntime(optimized, feeds), run_onnxruntime(model, feeds))
    return optimized


def operators(model):
    return [node.op_type for node in model.graph.node]


def opset(model):
    return next(entry.version for entry in model.opset_import if not entry.domain)


def test_the_interface_and_metadata_are_kept():
    text = f"g (float[n, 4] x, float unused) => (float[n, 4] y, float[n, 4] same) {{ {RMS_NORM}"
    model = parse_model(text + " same = Identity(x) }", {"": 13})
    model.doc_string = "about"
    onnx.helper.set_model_props(model, {"labels": "a,b"})
    optimized = checked(model, {"x": sample(3, 4), "unused": sample()})
    assert operators(optimized) == ["RMSNormalization", "Sigmoid", "Mul", "Identity"]
    assert opset(optimized) == 25
    assert list(optimized.graph.input) == list(model.graph.input)
    assert list(optimized.graph.output) == list(model.graph.output)
    assert (optimized.doc_string, optimized.metadata_props) == ("about", model.metadata_props)


def test_a_default_can_still_be_overridden():
    model = parse_model("g (float[2] x, float k) => (float[2] y) <float k = {1}> { y = Mul(x, k) }")
    checked(model, {"x": sample(2), "k": np.array(3, np.float32)})
    checked(model, {"x": sample(2)})


def test_fixed_shapes_fold_size_arithmetic():
    model = parse_model(
        "g (float[n] x) => (float[n] y) { s = Size(x) f = Cast<to=1>(s) y = Div(x, f) }"
    )
    optimized = checked(model, {"x": sample(5)}, {"x": [5]})
    assert operators(optimized) == ["Div"]
    assert optimized.graph.output[0].type.tensor_type.shape.dim[0].dim_value == 5


def test_vendor_operators_stay_whole_and_pass_their_types_on():
    text = """g (float[n, 4] x, float[4] b) => (float[n, 4] y) {
        h = com.microsoft.BiasGelu(x, b) s = Shape(x) y = Reshape(h, s) }"""
    model = parse_model(text, {"": 17, "com.microsoft": 1})
    assert operators(checked(model, {"x": sample(3, 4), "b": sample(4)})) == ["BiasGelu"]


def test_narrow_weights_stay_narrow():
    weights = sample(1024, 1024, dtype=np.float16)
    model, _ = node_model("Cast", weights, constant=[0], to=onnx.TensorProto.FLOAT)
    assert operators(pyonnx.optimize(model)) == ["Cast"]


def test_an_operator_that_onnxruntime_lacks_at_25_gets_an_older_opset():
    body = f"{RMS_NORM} noise = RandomUniformLike<seed=1.>(x)"
    model = parse_model(
        f"g (float[n, 4] x) => (float[n, 4] y, float[n, 4] noise) {{ {body} }}", {"": 13}
    )
    assert opset(checked(model, {"x": sample(3, 4)})) == 21


@pytest.mark.parametrize(("op_type", "written"), [("Neg", 25), ("Celu", 28), ("Log1p", 29)])
def test_a_later_opset_is_kept_only_where_an_operator_needs_it(op_type, written):
    model, _ = node_model(op_type, sample(3), opset=29)
    assert opset(pyonnx.optimize(model)) == written


@pytest.mark.parametrize("columns", [(), (1100,)])
@pytest.mark.parametrize(
    "layer",
    [
        "s{i} = MatMulInteger(x, w{i}, , z{i}) y{i} = Cast<to=1>(s{i})",
        "r{i} = DequantizeLinear(x, one{i}) m{i} = DequantizeLinear(w{i}, k{i}, z{i})"
        " y{i} = MatMul(r{i}, m{i})",
    ],
)
def test_signed_weights_keep_zero_points_of_their_own(layer, columns):
    onnxruntime = pytest.importorskip("onnxruntime")
    body = " ".join(layer.format(i=i) for i in (0, 1))
    model = parse_model(f"g (uint8[2, 4] x) => (y0, y1) {{ {body} }}", {"": 17})
    for i in (0, 1):
        arrays = {
            f"w{i}": np.random.default_rng(i).integers(-127, 127, (4, 1100), np.int8),
            f"z{i}": np.zeros(columns, np.int8),
            f"k{i}": np.ones(columns, np.float32),
            f"one{i}": np.ones((), np.float32),
        }
        model.graph.initializer.extend(map(onnx.numpy_helper.from_array, arrays.values(), arrays))
    feeds = {"x": np.arange(8, dtype=np.uint8).reshape(2, 4)}
    options = onnxruntime.SessionOptions()
    options.add_session_config_entry("session.x64quantprecision", "1")
    peer = onnxruntime.InferenceSession(pyonnx.optimize(model).SerializeToString(), options)
    assert_same(peer.run(None, feeds), pyonnx.InferenceSession(model).run(None, feeds))


def test_a_size_that_no_file_can_hold_is_refused():
    model = parse_model("g (float[n] x) => (float[n] y) { y = Neg(x) }")
    with pytest.raises(pyonnx.InputError, match="input 'x' must be a list of sizes"):
        pyonnx.optimize(model, {"x": [2**63]})
