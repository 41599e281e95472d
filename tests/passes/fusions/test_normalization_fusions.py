import numpy as np
import pytest

from tests.passes.fusions.support import Fused
from tests.support import sample

X = {"x": sample(2, 4, 6) + 1}
AFFINE = {"g": sample(6, seed=1), "b": sample(6, seed=2)}
SCALED = "s = Mul(g, n) y = Add(s, b)"


def layer_norm(axes="[-1]", keepdims=1, ending=SCALED, variance_axes=None):
    return f"""
        mean = ReduceMean<keepdims={keepdims}>(x, {axes}) centred = Sub(x, mean)
        square = Pow(centred, 2.0)
        var = ReduceMean<keepdims={keepdims}>(square, {variance_axes or axes})
        padded = Add(var, 1e-5) sigma = Sqrt(padded) n = Div(centred, sigma) {ending}"""


MOMENTS = """
    sum = ReduceSum<keepdims=0>(x, [2]) mean = Mul(sum, {share})
    square = Mul(x, x) sum2 = ReduceSum<keepdims=0>(square, [2]) power = Mul(sum2, {share})
    mean2 = Mul(mean, mean) raw = Sub(power, mean2) var = Max(0.0, raw)
    var3 = Reshape(var, {shape}) padded = Add(var3, 1e-6) sigma = Sqrt(padded)
    inverse = Reciprocal(sigma) gain = Mul(inverse, g)
    mean3 = Reshape(mean, {shape}) centred = Sub(x, mean3) s = Mul(centred, gain) y = Add(s, b)"""
KERAS = """
    mean = ReduceMean(x, [2]) centred = Sub(x, mean) square = Mul(centred, centred)
    var = ReduceMean(square, [2]) padded = Add(var, 1e-3) sigma = Sqrt(padded)
    inverse = Reciprocal(sigma) gain = Mul(inverse, g)
    s = Mul(x, gain) offset = Mul(mean, gain) shift = Sub(b, offset) y = Add(s, shift)"""


@pytest.mark.parametrize(
    "text",
    [
        layer_norm(),
        layer_norm(ending="y = Identity(n)"),
        layer_norm(ending="y = Add(b, n)"),
        layer_norm(ending="a = Add(n, b) s = Mul(a, g) y = Add(s, 2.0)"),
        layer_norm("[2, 1]"),
        MOMENTS.format(share=1 / 6, shape="[2,4,1]"),
        KERAS,
    ],
)
def test_layer_norm(text):
    fused = Fused(text, X, **AFFINE)
    assert fused.ops == ["LayerNormalization"]
    assert fused.exported() == {"LayerNormalization": 1}


def test_layer_norm_with_axes_as_attributes():
    text = layer_norm().replace("<keepdims=1>", "<axes=[-1]>").replace(", [-1])", ")")
    assert Fused(text, X, opset=11, **AFFINE).ops == ["LayerNormalization"]


def test_a_fed_scale_and_bias_are_taken_in():
    assert Fused(layer_norm(), X | AFFINE).ops == ["LayerNormalization"]


def test_layer_norm_of_unknown_width():
    fused = Fused(layer_norm(ending="y = Identity(n)"), X, shapes={"x": ["a", "b", "c"]})
    assert fused.exported() == {"LayerNormalization": 1}


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        (layer_norm(keepdims=0), "keepdims"),
        (layer_norm(variance_axes="[1]", ending="y = Mul(n, square)"), "different axes"),
        (layer_norm().replace("1e-5", "wide"), "epsilon is not a scalar"),
        (MOMENTS.format(share=1 / 6, shape="[6,1,6]"), "broadcast along other axes"),
    ],
)
def test_layer_norm_near_misses(text, reason):
    fused = Fused(text, {"x": sample(6, 6, 6)}, wide=np.ones(6, "f"), **AFFINE)
    assert reason in fused.refusal("layer_norm")
    assert "LayerNormalization" not in fused.ops


def test_a_sum_times_another_number_is_no_mean():
    fused = Fused(MOMENTS.format(share=0.1, shape="[2,4,1]"), X, **AFFINE)
    assert fused.ops.count("ReduceSum") == 2


@pytest.mark.parametrize(("share", "is_mean"), [(1 / 3, True), (0.333333, False)])
def test_six_digits_of_a_share_make_no_mean_of_doubles(share, is_mean):
    fused = Fused(f"s = ReduceSum(x, [1]) y = Mul(s, {share})", {"x": sample(2, 3, dtype=float)})
    assert (fused.ops == ["ReduceMean"]) == is_mean


def test_doubles_are_not_normalised_in_float32():
    fused = Fused(layer_norm(ending="y = Identity(n)"), {"x": sample(3, 4, dtype=float)})
    assert "float64" in fused.refusal("layer_norm")


def test_a_scale_along_another_axis_stays_outside():
    fused = Fused(layer_norm(), X, g=sample(2, 1, 1), b=sample(2, 2, 4, 6))
    assert fused.ops == ["LayerNormalization", "Mul", "Add"]


def test_channel_axis():
    fused = Fused(
        layer_norm("[1]"), {"x": sample(2, 3, 4, 5)}, g=sample(3, 1, 1), b=sample(1, 3, 1, 1)
    )
    assert fused.ops == ["Transpose", "LayerNormalization", "Transpose"]
    assert fused.exported().total() == 3


@pytest.mark.parametrize("shape", [[2, 3, 4, 5], ["n", 3, "h", "w"]])
def test_instance_norm(shape):
    affine = {"g": sample(3, 1, 1), "b": sample(1, 3, 1, 1)}
    fused = Fused(layer_norm("[2, 3]"), {"x": sample(2, 3, 4, 5)}, shapes={"x": shape}, **affine)
    assert fused.exported() == {"InstanceNormalization": 1}


@pytest.mark.parametrize(
    ("grouped", "restored", "fuses"),
    [
        ("[0, 2, -1]", "shape", True),
        ("[0, 3, -1]", "shape", False),
        ("[1, 2, -1]", "shape", False),
        ("[0, 2, -1]", "[2, 4, 2, 3]", False),
    ],
)
def test_group_norm(grouped, restored, fuses):
    text = f"""
        r = Reshape(x, {grouped}) i = InstanceNormalization(r, ones, zeros)
        shape = Shape(x) n = Reshape(i, {restored}) {SCALED}"""
    ones = np.ones(int(grouped[4]), "f")
    constants = {"ones": ones, "zeros": 0 * ones, "g": sample(4, 1, 1), "b": sample(1, 4, 1, 1)}
    fused = Fused(text, {"x": sample(2, 4, 3, 2)}, **constants)
    assert (fused.exported() == {"GroupNormalization": 1}) == fuses


def rms_norm(normalize, source="x", axes="[-1]"):
    return f"""
        square = Pow({source}, two) power = ReduceMean(square, {axes}) padded = Add(power, epsilon)
        root = Sqrt(padded) {normalize}"""


RMS = {"two": np.float32(2), "epsilon": np.float32(1e-6)}


@pytest.mark.parametrize(
    "normalize",
    [
        "i = Reciprocal(root) n = Mul(x, i)",
        "i = Div(1.0, root) n = Mul(i, x)",
        "i = Pow(padded, -0.5) n = Mul(x, i)",
        "n = Div(x, root)",
    ],
)
def test_rms_norm(normalize):
    fused = Fused(rms_norm(f"{normalize} y = Mul(g, n)"), X, **AFFINE, **RMS)
    assert fused.exported() == {"RMSNormalization": 1}


def test_rms_norm_between_casts():
    text = "wide = Cast<to=1>(x)" + rms_norm(
        "n = Div(wide, root) h = Cast<to=10>(n) y = Mul(g, h)", "wide"
    )
    fused = Fused(
        text, {"x": sample(2, 6, dtype=np.float16) * 300}, g=sample(6, dtype=np.float16), **RMS
    )
    assert fused.exported() == {"RMSNormalization": 1}


def test_rms_norm_of_another_tensor_is_none():
    fused = Fused(rms_norm("y = Div(z, root)"), X | {"z": sample(2, 4, 6)}, **RMS)
    assert not fused.report.fused


@pytest.mark.parametrize("outputs", ["y", "y total"])
@pytest.mark.parametrize("other", [(2, 4, 6), (4, 1)])
def test_add_layer_norm(outputs, other):
    text = "total = Add(x, z) y = LayerNormalization(total, g, b)"
    assert Fused(text, X | {"z": sample(*other)}, outputs, **AFFINE).ops == [
        "AddLayerNormalization"
    ]


@pytest.mark.parametrize(
    "norm",
    [
        "y = LayerNormalization<axis=1>(total, g)",
        "n, y = LayerNormalization(total, g)",
        "n, m = LayerNormalization(total, g) y = Add(n, m)",
        "scale = ReduceMax<keepdims=0>(total, [0, 1]) y = LayerNormalization(total, scale)",
    ],
)
def test_add_layer_norm_near_misses(norm):
    assert (
        "LayerNormalization"
        in Fused(f"total = Add(x, z) {norm}", X | {"z": sample(6)}, **AFFINE).ops
    )
