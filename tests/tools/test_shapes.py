import numpy as np
import pytest

import pyonnx
from pyonnx import TensorType, infer_shapes
from tests.support import parse_model


def shape_of_y(inputs, body, opset=20, **given):
    model = parse_model(f"g ({inputs}) => (y) {{ {body} }}", {"": opset})
    return infer_shapes(model, given)["y"].shape


def test_every_named_value_has_a_type():
    model = parse_model("""g (float[N, 3] x) => (y) <float[3, 2] w = {1, 2, 3, 4, 5, 6}> {
        h = MatMul(x, w) unread = Shape(h) y = ArgMax<axis=1>(h) }""")
    types = infer_shapes(model)
    assert {name: str(kind) for name, kind in types.items()} == {
        "x": "float32[N, 3]",
        "w": "float32[3, 2]",
        "h": "float32[N, 2]",
        "unread": "int64[2]",
        "y": "int64[N, 1]",
    }
    assert types["h"] == TensorType(np.dtype(np.float32), ("N", 2))


@pytest.mark.parametrize(
    ("inputs", "body", "shape"),
    [
        ("float[N, 8, H, W] x", "y = DepthToSpace<blocksize=2>(x)", ("N", 2, "2*H", "2*W")),
        ("float[N, C, H, 6] x", "y = SpaceToDepth<blocksize=2>(x)", ("N", "4*C", "H // 2", 3)),
        (
            "float[N, 3, 4, 5, 6] x, float[N, D, 7, 8, 3] grid",
            "y = GridSample(x, grid)",
            ("N", 3, "D", 7, 8),
        ),
        ("float[N, 3, H, W] x, float[K, 4] r, int64[K] i", "y = RoiAlign(x, r, i)", ("K", 3, 1, 1)),
        ("float[B, past] a, float[B, S] b", "y = Concat<axis=1>(a, b)", ("B", "S + past")),
        ("float[B, S] x", "y = NonZero(x)", (2, "?")),
        ("float[] x", "y = Neg(x)", None),
        (
            "float[B, S, 8] x",
            """s = Shape(x) i = Constant<value_ints=[0]>() b = Gather(s, i)
            rest = Constant<value_ints=[-1, 4]>() t = Concat<axis=0>(b, rest) y = Reshape(x, t)""",
            ("B", "2*S", 4),
        ),
        (
            "float[N] x",
            """n = Size(x) limit = Cast<to=11>(n) zero = Constant<value=double{0}>()
            two = Constant<value=double{2}>() y = Range(zero, limit, two)""",
            ("(N + 1) // 2",),
        ),
        (  # A float32 may have rounded the size.
            "float[N, 3] x",
            "s = Shape(x) f = Cast<to=1>(s) t = Cast<to=7>(f) y = ConstantOfShape(t)",
            ("?", 3),
        ),
        (
            "float[N, 3] x, bool c",
            """y = If(c) <then_branch = t () => (a) { a = Neg(x) },
                else_branch = e () => (b) { b = Concat<axis=1>(x, x) }>""",
            ("N", "?"),
        ),
    ],
)
def test_symbolic_shapes(inputs, body, shape):
    assert shape_of_y(inputs, body) == shape


def test_input_shapes_fix_and_name_sizes_wherever_they_appear():
    pair = "float[B, P] a, float[B, S] b", "y = Concat<axis=1>(b, a)"
    assert shape_of_y(*pair, a=[2, 5]) == (2, "S + 5")
    assert shape_of_y(*pair, a=(None, "S")) == ("B", "2*S")
    assert shape_of_y("float[] x", "y = Neg(x)", x=[np.int64(2), "n"]) == (2, "n")


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"z": [1, 3]}, "no input 'z'; it takes 'x'"),
        ({"x": [3]}, r"float32\[N, 3\], so it can't be \[3\]"),
        ({"x": [1, 4]}, "can't be"),
        ({"x": [-1, 3]}, "list of sizes"),
        ({"x": "1x3"}, "list of sizes"),
    ],
)
def test_wrong_input_shapes(given, message):
    with pytest.raises(pyonnx.InputError, match=message):
        shape_of_y("float[N, 3] x", "y = Neg(x)", **given)


@pytest.mark.parametrize(
    "body",
    ["y = DepthToSpace<blocksize=2>(x)", "y = SpaceToDepth<blocksize=0>(x)", "y = MatMul(x, x)"],
)
def test_a_misfit_names_its_node(body):
    with pytest.raises(pyonnx.ModelError, match=r"node 'y'.*float32\[1, 3, 4, 6\]"):
        shape_of_y("float[1, 3, 4, 6] x", body)


def test_deeply_nested_loops_are_typed_in_reasonable_work():
    body = "w0 = Concat<axis=0>(v0, v0)"
    for i in range(24):
        body = f"""w{i + 1} = Loop(n, , v{i + 1}) <body = l (i{i}, go{i}, v{i}) => (go{i}, w{i}) {{
            {body} }}>"""
    assert shape_of_y("int64 n, float[1] v24", f"{body} y = Size(w24)") == ()
