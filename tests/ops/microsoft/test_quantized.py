import numpy as np
import pytest

from tests.ops.codes import assert_same_codes, codes, quantized, scales
from tests.ops.microsoft.support import assert_agrees, on_both, vendor_model
from tests.support import assert_same, run, sample

each_dtype = pytest.mark.parametrize("dtype", [np.uint8, np.int8])


@pytest.mark.parametrize("dtype", [np.uint8, np.int16])
@pytest.mark.parametrize(("shape", "axis"), [((), None), ((4,), 0)])
def test_quantize_and_dequantize(dtype, shape, axis):
    x, *parameters = quantized(dtype, 4, 5, parameters=shape)
    assert_agrees("QuantizeLinear", sample(4, 5), *parameters, axis=axis)
    assert_agrees("DequantizeLinear", x, *parameters, axis=axis)


@each_dtype
@pytest.mark.parametrize("op_type", ["QLinearAdd", "QLinearMul"])
def test_arithmetic(op_type, dtype):
    inputs = *quantized(dtype, 9, 30), *quantized(dtype, 30), np.float32(0.05), dtype(60)
    assert_same_codes(*on_both(op_type, *inputs))


def test_omitted_zero_points_are_zeros_of_the_type_of_the_codes():
    term = np.int8([-100, 3]), np.float32(1), None
    y = run(*vendor_model("QLinearAdd", *term, *term, np.float32(1)))
    assert_same(y, [np.int8([-128, 6])])


@each_dtype
@pytest.mark.parametrize(
    ("op_type", "y_scale", "attrs"),
    [
        ("Sigmoid", 1 / 256, {}),
        ("LeakyRelu", 0.03, {"alpha": 0.2}),
        ("Softmax", 1 / 256, {"opset": 13, "axis": 1}),
        ("Softmax", 1 / 256, {"opset": 11, "axis": 2}),
        ("GlobalAveragePool", 0.02, {}),
        ("GlobalAveragePool", 0.02, {"channels_last": 1}),
        ("AveragePool", 0.02, {"kernel_shape": [2, 3], "strides": [2, 2], "ceil_mode": 1}),
        ("AveragePool", 0.02, {"kernel_shape": [3, 3], "pads": [1] * 4, "count_include_pad": 1}),
        ("AveragePool", 0.02, {"kernel_shape": [3, 2], "channels_last": 1}),
    ],
)
def test_operators_of_one_tensor(op_type, y_scale, attrs, dtype):
    x = codes(dtype, 3, 6, 5, 4), scales(), dtype(np.iinfo(dtype).min + 100)
    y = np.float32(y_scale), dtype(np.iinfo(dtype).min + 5)
    assert_same_codes(*on_both(f"QLinear{op_type}", *x, *y, **attrs))


@each_dtype
def test_concat_and_where(dtype):
    parts = *quantized(dtype, 9, 30), *quantized(dtype, 9, 30, seed=1)
    y = np.float32(0.03), dtype(60)
    assert_same_codes(*on_both("QLinearConcat", *y, *parts, axis=-1))
    assert_same_codes(*on_both("QLinearWhere", sample(9, 30) > 0, *parts, *y))


@pytest.mark.parametrize(("direction", "count"), [("forward", 1), ("bidirectional", 2)])
@pytest.mark.parametrize("gates", [(), (16,)])
def test_quantized_lstm_is_within_the_rounding_of_its_activations(direction, count, gates):
    w, r = codes("uint8", count, 3, 16), codes("uint8", count, 4, 16)
    parameters = scales(count, *gates) / 5, np.full((count, *gates), 128, np.uint8)
    state = sample(count, 32), np.int32([5, 3]), *sample(2, count, 2, 4), sample(count, 12)
    inputs = sample(5, 2, 3), w, r, *state, *parameters, *parameters
    attrs = {"hidden_size": 4, "direction": direction, "n_outputs": 3}
    assert_same(*on_both("DynamicQuantizeLSTM", *inputs, **attrs), rtol=0, atol=0.02)
