import numpy as np
import pytest

from pyonnx.ops.core.registry import MICROSOFT
from tests.backends.gpu.support import (
    check,
    check_node,
    counting,
    device,
    kernels_of,
    open_session,
    run_numpy,
)
from tests.support import assert_same, node_model, sample
from tests.text_models import text_model

CLOSE = {"rtol": 1e-4, "atol": 2e-4}


@pytest.mark.parametrize(
    ("rows", "depth", "columns", "form"),
    [(1, 70, 33, "thin"), (3, 4500, 5, "thin in 3 parts"), (131, 19, 7, "128x32"),
     (67, 35, 130, "64x64"), (9, 300, 68, "64x64 in 5 parts")],
)  # fmt: skip
def test_each_form_of_product(rows, depth, columns, form, limits):
    limits(full_grid=256)
    feeds = {"a": sample(rows, depth), "r": sample(rows, columns, seed=1)}
    constants = {"w": sample(depth, columns), "b": sample(columns)}
    text = "p = MatMul(a, w) q = Add(p, b) s = Add(q, r) y = Relu(s)"
    session = check(text_model(text, feeds, constants=constants), feeds, **CLOSE)
    assert kernels_of(session, feeds) == f"matmul {form} relu"


def test_the_large_tile(limits):
    limits(full_grid=1)
    model, feeds = node_model("MatMul", sample(250, 21), sample(21, 252), constant=[1])
    assert "128x128" in kernels_of(check(model, feeds, **CLOSE), feeds)


@pytest.mark.parametrize(
    "shapes", [[(2, 1, 11, 5), (3, 5, 6)], [(5,), (2, 5, 3)], [(2, 3, 5), (5,)], [(3, 0), (0, 2)]]
)
def test_operands_that_are_fed(shapes):
    check_node("MatMul", *(sample(*shape) for shape in shapes))


def test_gemm_and_einsum():
    check_node(
        "Gemm", sample(5, 3), sample(6, 5), sample(6), transA=1, transB=1, alpha=2.0, beta=3.0
    )
    check_node("Einsum", sample(2, 3, 3), sample(3, 2, 5), sample(5), equation="bii,ibk,k->kb")


@pytest.mark.parametrize(
    ("rows", "bits", "has_zeros"), [(1, 4, False), (11, 4, True), (2, 8, True)]
)
def test_blocks_stay_packed(rows, bits, has_zeros):
    depth, columns, random = 200, 42, np.random.default_rng(0)
    codes = random.integers(0, 256, (columns, 7, 4 * bits), np.uint8)
    zeros = random.integers(0, 256, (columns, -(-7 * bits // 8)), np.uint8) if has_zeros else None
    inputs = sample(rows, depth), codes, sample(columns, 7) / 2**bits, zeros
    attrs = {"K": depth, "N": columns, "bits": bits, "block_size": 32, "domain": MICROSOFT}
    with counting() as counts:
        check_node("MatMulNBits", *inputs, constant=[1, 2, 3], **attrs, **CLOSE)
    assert counts["bytes uploaded"] - inputs[0].nbytes < 2 * codes.nbytes


def test_rows_of_packed_tables():
    codes = np.random.default_rng(0).integers(0, 256, (9, 20), np.uint8)
    inputs = codes, np.array([[8, -1], [0, 9]]), sample(9, 3), codes[:, :2].copy()
    check_node("GatherBlockQuantized", *inputs, constant=[0, 2, 3], domain=MICROSOFT, block_size=16)


CONVOLUTIONS = {
    "first": ((2, 3, 9, 8), (5, 3, 3, 3), {"pads": [1, 0, 2, 1], "strides": [2, 1]}),
    "grouped": ((1, 12, 6, 7), (10, 6, 3, 3), {"group": 2, "dilations": [2, 1]}),
    "depthwise": ((2, 6, 7, 7), (6, 1, 3, 3), {"group": 6, "pads": [1] * 4, "strides": [2, 2]}),
    "1-d": ((1, 8, 30), (36, 8, 5), {"auto_pad": "SAME_LOWER"}),
    "3-d": ((1, 2, 4, 5, 3), (3, 2, 2, 3, 1), {}),
}
TRANSPOSED = {
    "1-d": ((2, 5, 9), (5, 3, 8), {"strides": [4], "pads": [2, 3]}),
    "2-d": (
        (1, 4, 3, 4),
        (4, 3, 3, 2),
        {"strides": [2, 3], "group": 2, "dilations": [2, 1], "output_padding": [1, 0]},
    ),
}


@pytest.mark.parametrize("name", CONVOLUTIONS)
def test_convolutions(name):
    x, w, attrs = CONVOLUTIONS[name]
    check_node("Conv", sample(*x), sample(*w), sample(w[0]), constant=[1, 2], **attrs)


@pytest.mark.parametrize("name", TRANSPOSED)
def test_transposed_convolutions(name):
    x, w, attrs = TRANSPOSED[name]
    bias = sample(w[1] * attrs.get("group", 1))
    check_node("ConvTranspose", sample(*x), sample(*w), bias, constant=[1, 2], **attrs)


@pytest.mark.parametrize("poison", [np.inf, np.nan])
@pytest.mark.parametrize("attrs", [{"strides": [2]}, {"dilations": [2]}])
def test_a_transposed_convolution_spreads_no_nan(attrs, poison):
    x = sample(1, 5, 9)
    x[0, 2, 4] = poison
    model, feeds = node_model("ConvTranspose", x, sample(5, 1, 3), constant=[1], **attrs)
    outputs = open_session(model).run(None, feeds)
    assert np.sum(~np.isfinite(outputs[0])) == 3
    assert_same(outputs, run_numpy(model, feeds))


@pytest.mark.parametrize(
    ("op", "gates", "attrs"), [("LSTM", 4, {}), ("GRU", 3, {"linear_before_reset": 1})]
)
def test_recurrent_layers(op, gates, attrs):
    weights = sample(2, gates * 19, 3), sample(2, gates * 19, 19) / 4, sample(2, gates * 38)
    inputs = sample(5, 2, 3), *weights, None, sample(2, 2, 19)
    check_node(
        op,
        *inputs,
        constant=[1, 2, 3],
        n_outputs=2,
        direction="bidirectional",
        hidden_size=19,
        **attrs,
    )


def test_fp16_halves_the_weights():
    if not device().info.fp16:
        pytest.skip("the adapter lacks shader-f16")
    feeds, constants = {"x": sample(9, 64)}, {"w": sample(64, 64) / 8, "g": sample(64)}
    text = "p = MatMul(x, w) n = LayerNormalization(p, g) s = Softmax(n) y = MatMul(s, w)"
    model = text_model(text, feeds, constants=constants)
    session = check(model, feeds, rtol=0, atol=2e-3, precision="fp16")
    assert kernels_of(session, feeds).count("fp16") == 2
    kept = check(
        model, feeds, precision="fp16", keep_float32=["MatMul", "Softmax", "LayerNormalization"]
    )
    assert "fp16" not in kernels_of(kept, feeds)


def test_products_of_codes():
    random = np.random.default_rng(0)
    constants = {"w": random.integers(-99, 99, (20, 6), np.int8), "s": np.abs(sample(6))}
    feeds = {"x": sample(3, 20)}
    text = """q, step, zero = DynamicQuantizeLinear(x) p = MatMulInteger(q, w, zero)
        f = Cast<to=1>(p) m = Mul(step, s) y = Mul(f, m)"""
    check(text_model(text, feeds, constants=constants), feeds, atol=1e-3)
    x, w = random.integers(0, 255, (1, 3, 5, 5), np.uint8), constants["w"][:18].reshape(4, 3, 3, 3)
    step, zero = np.array(2**-6, "f4"), np.array(120, "u1")
    inputs = x, step, zero, w, step, np.array(3, "i1"), 4 * step, zero, np.arange(4, dtype="i4")
    check_node("QLinearConv", *inputs, constant=range(1, 9), pads=[1] * 4)
