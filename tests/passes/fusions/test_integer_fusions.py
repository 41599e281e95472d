import numpy as np
import pytest

from tests.passes.fusions.support import Fused
from tests.support import sample

X = {"x": sample(2, 3, 8)}
UNCHAINED = {"disable": ["elementwise_chains"]}  # Refusals of nodes that are gone aren't reported.
QUANTIZE = "q, s, z = DynamicQuantizeLinear(x) "


def weights(name, n=5, dtype=np.int8):
    rng = np.random.default_rng([n, ord(name)])
    return {
        f"{name}w": rng.integers(256, size=(8, n)).astype(dtype),
        f"{name}z": rng.integers(9, size=n).astype(dtype),
        f"{name}s": rng.uniform(0.001, 0.01, n).astype(np.float32),
    }


def product(name, scale="Mul(s, {0}s)"):
    text = "{0}i = MatMulInteger(q, {0}w, z, {0}z) {0}f = Cast<to=1>({0}i) "
    return (text + "{0}m = " + scale + " {0} = Mul({0}f, {0}m) ").format(name)


@pytest.mark.parametrize("scale", ["Mul(s, ps)", "Mul(ps, s)", "Identity(ps)", "Identity(s)"])
def test_product_takes_its_scales_and_epilogue(scale):
    text = QUANTIZE + product("p", scale) + "b = Add(p, bias) c = Add(r, b) y = Tanh(c)"
    fused = Fused(text, X | {"r": sample(2, 3, 5)}, bias=sample(5), **weights("p"))
    assert fused.ops == ["DynamicQuantizeLinear", "ScaledMatMul"]


@pytest.mark.parametrize("shape", [(3, 1), (2, 3, 5), (1, 1, 1, 5)])
@pytest.mark.parametrize("is_constant", [False, True])
def test_scales_that_are_not_for_columns(shape, is_constant):
    other = {"other": sample(*shape)}
    feeds, constants = (X, other) if is_constant else (X | other, {})
    fused = Fused(
        QUANTIZE + product("y", "Mul(other, ys)"), feeds, **UNCHAINED, **constants, **weights("y")
    )
    assert "MatMulInteger" in fused.ops and "scale" in fused.refusal("scaled_matmul")


def test_zero_points_for_rows():
    feeds = {"q": np.arange(24, dtype=np.uint8).reshape(3, 8), "z": np.uint8([1, 2, 3])}
    fused = Fused(product("y", "Identity(ys)"), feeds, **UNCHAINED, **weights("y"))
    assert "zero point" in fused.refusal("scaled_matmul")


def test_sums_that_are_also_read():
    fused = Fused(QUANTIZE + product("y"), X, "y yi", **weights("y"))
    assert "MatMulInteger" in fused.ops


@pytest.mark.parametrize(
    ("scale", "dtype", "products"),
    [("Mul(s, bs)", np.int8, 1), ("Identity(bs)", np.int8, 2), ("Mul(s, bs)", np.uint8, 2)],
)
def test_products_of_the_same_codes_merge(scale, dtype, products):
    text = QUANTIZE + product("a") + product("b", scale) + "y = Add(a, bias)"
    fused = Fused(text, X, "y b", bias=sample(5), **weights("a"), **weights("b", 7, dtype))
    assert fused.ops.count("ScaledMatMul") == products
