import numpy as np
import pytest

import pyonnx
from tests.ops.microsoft.support import assert_agrees, vendor_model
from tests.support import assert_same, run, run_onnxruntime, sample


@pytest.mark.parametrize(
    ("op_type", "bias", "attrs"),
    [
        ("Gelu", [], {}),
        ("BiasGelu", [sample(8)], {}),
        ("FastGelu", [], {}),
        ("FastGelu", [sample(8)], {}),
        ("QuickGelu", [], {}),
        ("QuickGelu", [], {"alpha": 0.5}),
    ],
)
def test_gelus(op_type, bias, attrs):
    assert_agrees(op_type, 3 * sample(2, 3, 8), *bias, **attrs)


def test_bias_add():
    x, bias, skip = sample(2, 3, 8), sample(8), sample(2, 3, 8, seed=1)
    assert_same(run(*vendor_model("BiasAdd", x, bias, skip)), [x + bias + skip])


def test_bias_split_gelu():
    x, bias = sample(2, 3, 8), sample(8)
    left, right = np.split(x + bias, 2, axis=-1)
    (gate,) = run_onnxruntime(*vendor_model("Gelu", right))
    assert_same(run(*vendor_model("BiasSplitGelu", x, bias)), [left * gate])


@pytest.mark.parametrize("residual", [None, sample(1, 4, 3, 5)])
@pytest.mark.parametrize(
    ("activation", "parameters"),
    [
        (None, None),
        ("Relu", None),
        ("Tanh", None),
        ("Sigmoid", None),
        ("LeakyRelu", [0.3]),
        ("Clip", [-1.0, 2.0]),
        ("HardSigmoid", [0.1, 0.4]),
    ],
)
def test_fused_conv(activation, parameters, residual):
    inputs = sample(1, 4, 5, 5), sample(4, 2, 3, 3), sample(4), residual
    attrs = {"group": 2, "pads": [1, 1, 1, 1], "strides": [2, 1]}
    assert_agrees(
        "FusedConv", *inputs, activation=activation, activation_params=parameters, **attrs
    )


@pytest.mark.parametrize(
    "attrs",
    [
        {"activation": "Relu", "transB": 1, "alpha": 0.5},
        {"activation": "LeakyRelu", "activation_alpha": 0.2, "transA": 1},
        {"activation": "HardSigmoid", "activation_alpha": 0.1, "activation_beta": 0.3},
        {"activation": "Selu", "activation_alpha": 1.1, "activation_gamma": 0.7, "beta": 2.0},
    ],
)
def test_fused_gemm(attrs):
    assert_agrees("FusedGemm", sample(4, 4), sample(4, 4, seed=1), sample(4), **attrs)


def test_an_unknown_activation_is_refused():
    with pytest.raises(pyonnx.Error, match="'Exp'"):
        run(*vendor_model("FusedGemm", sample(2, 2), sample(2, 2), activation="Exp"))
