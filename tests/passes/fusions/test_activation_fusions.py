import numpy as np
import pytest

from tests.passes.fusions.support import Fused
from tests.support import sample

X = {"x": sample(3, 8) * 3}
ERF = "s = Div(x, 1.4142135) e = Erf(s) p = Add(e, 1.0)"
TANH = "t = Tanh(u) p = Add(1.0, t) h = Mul(x, 0.5) y = Mul(h, p)"
CUBIC = "i = Add(x, c) u = Mul(i, 0.7978846)"
RAMP = "a = Add(x, 3.0) r = Clip(a, 0.0, 6.0)"


@pytest.mark.parametrize(
    ("op_type", "text"),
    [
        ("Gelu", f"{ERF} m = Mul(x, p) y = Mul(m, 0.5)"),
        ("Gelu", f"{ERF} m = Mul(0.5, x) y = Mul(p, m)"),
        ("Gelu", f"{ERF} m = Div(p, 2.0) y = Mul(m, x)"),
        ("Gelu", f"k = Pow(x, 3.0) c = Mul(k, 0.044715) {CUBIC} {TANH}"),
        ("Gelu", f"a = Mul(0.044715, x) b = Mul(x, a) c = Mul(x, b) {CUBIC} {TANH}"),
        ("Gelu", f"a = Mul(x, x) b = Mul(a, x) c = Mul(b, 0.044715) {CUBIC} {TANH}"),
        (
            "Gelu",
            "a = Mul(x, 0.044715) b = Mul(a, x) c = Add(b, 1.0) "
            f"d = Mul(x, 0.7978846) u = Mul(d, c) {TANH}",
        ),
        ("HardSigmoid", f"{RAMP} y = Div(r, 6.0)"),
        ("HardSigmoid", "m = Mul(x, 0.2) a = Add(m, 0.5) y = Clip(a, 0.0, 1.0)"),
        ("HardSwish", f"{RAMP} m = Mul(x, r) y = Div(m, [6.0])"),
        ("HardSwish", f"{RAMP} m = Mul(r, 0.16666667) y = Mul(m, x)"),
        ("HardSwish", "g = HardSigmoid<alpha=0.166667>(x) y = Mul(x, g)"),
    ],
)
def test_spellings(op_type, text):
    fused = Fused(text, X)
    assert fused.ops == [op_type]
    assert fused.exported() == {op_type: 1}


@pytest.mark.parametrize(
    "text",
    [
        f"{ERF} m = Mul(x, p) y = Mul(m, 0.501)",
        f"{ERF} m = Mul(z, p) y = Mul(m, 0.5)",
        f"{ERF} m = Mul(x, p) y = Mul(m, higher)",
        f"{ERF} m = Mul(x, p) y = Div(0.5, m)",
        f"k = Pow(x, 2.0) c = Mul(k, 0.044715) {CUBIC} {TANH}",
        f"k = Pow(x, 3.0) c = Mul(k, 0.0447) {CUBIC} {TANH}",
        "s = Sigmoid(z) y = Mul(s, x)",
        "a = Add(x, 3.0) r = Clip(a, 0.0, 5.0) m = Mul(x, r) y = Div(m, 6.0)",
        "a = Add(x, 3.0) r = Clip(a, 0.0) y = Div(r, 6.0)",
        "g = HardSigmoid(x) y = Mul(x, g)",
    ],
)
def test_near_misses(text):
    fused = Fused(text, X | {"z": sample(3, 8, seed=1)}, higher=np.full((1, 1, 1), 0.5, "f"))
    assert not fused.report.fused


@pytest.mark.parametrize("gate", ["s = Sigmoid(x)", "a = Mul(x, 1.702) s = Sigmoid(a)"])
def test_silu(gate):
    assert Fused(f"{gate} y = Mul(s, x)", X).ops == ["Swish"]


def test_integers_and_doubles_keep_their_arithmetic():
    whole = Fused("a = Add(x, 3) r = Clip(a, 0, 6) y = Div(r, 6)", {"x": np.arange(-5, 5)})
    assert "int64" in whole.refusal("hard_sigmoid")
    double = Fused("s = Sigmoid(x) y = Mul(s, x)", {"x": sample(4, dtype=float)})
    assert "float64" in double.refusal("silu")


@pytest.mark.parametrize("inverse", ["Reciprocal(r)", "Div(1.0, r)"])
def test_reciprocal_square_root(inverse):
    feeds = X | {"v": np.arange(8, dtype="f")}
    assert Fused(f"r = Sqrt(v) i = {inverse} y = Mul(i, x)", feeds).unchained == ["Sqrt", "Div"]
    assert len(Fused(f"r = Sqrt(v) i = {inverse} y = Mul(i, x)", feeds, "y i").unchained) == 3


def spelled_softmax(ending, peak_axes="[1]", sum_axes="[1]", keepdims=1):
    return f"""
        m = ReduceMax<keepdims={keepdims}>(x, {peak_axes}) d = Sub(x, m) e = Exp(d)
        s = ReduceSum<keepdims={keepdims}>(e, {sum_axes}) {ending}"""


@pytest.mark.parametrize(
    ("op_type", "ending"),
    [("Softmax", "y = Div(e, s)"), ("LogSoftmax", "l = Log(s) y = Sub(d, l)")],
)
def test_softmax(op_type, ending):
    cube = {"x": sample(4, 4, 4)}
    assert Fused(spelled_softmax(ending, sum_axes="[-2]"), cube).exported() == {op_type: 1}
    for miss in {"sum_axes": "[2]"}, {"keepdims": 0}, {"peak_axes": "[1,2]", "sum_axes": "[1,2]"}:
        assert op_type not in Fused(spelled_softmax(ending, **miss), cube).ops
