"""Products of codes are exact, and those of narrowed floats are close, in every format."""

import itertools

import numpy as np
import pytest

from pyonnx.runtime.lowering import dots
from tests.kernels.support import LAYOUTS, check_kernel

CODE_PAIRS = list(itertools.product([np.uint8, np.int8], repeat=2))
SIZES = [(1, 1, 1), (2, 3, 5), (7, 33, 17), (13, 64, 64), (5, 130, 71), (200, 67, 150), (0, 4, 3)]
EXACT = {"rtol": 0, "atol": 0, "kernel": "IntegerMatMul"}


@pytest.fixture(autouse=True, params=[False, True], ids=["shorts", "vnni"])
def vnni(request, monkeypatch, isa):
    """The instruction sets that never have VNNI or bfloat16 spell their instructions out."""
    if request.param and isa == "avx512" and not dots.has_vnni():
        pytest.skip("this processor has no VNNI")
    monkeypatch.setattr(dots, "has_vnni", lambda: request.param)
    return request.param


def codes(dtype, *shape, seed=0):
    return np.random.default_rng([seed, *shape]).integers(256, size=shape).astype(dtype)


@pytest.mark.parametrize(("a_type", "b_type"), CODE_PAIRS)
def test_sums_are_exact(a_type, b_type):
    for m, k, n in SIZES:
        a, b = codes(a_type, m, k), codes(b_type, k, n)
        for zero_points in [], [a_type(77), b_type(5)], [a_type(3), codes(b_type, n)]:
            check_kernel("MatMulInteger", a, b, *zero_points, constants=(1, 2, 3), **EXACT)
        check_kernel("MatMulInteger", a, b, a_type(77), b_type(5), **EXACT)


@pytest.mark.parametrize(("a_type", "b_type"), CODE_PAIRS)
def test_extreme_codes_do_not_saturate(a_type, b_type):
    a_ends, b_ends = (np.array([np.iinfo(t).min, np.iinfo(t).max], t) for t in (a_type, b_type))
    a, b = np.tile(a_ends[:, None], 5001), np.tile(b_ends, (5001, 1))
    for a_zero_point in a_ends:
        inputs = a, b, a_zero_point, b_ends[::-1]
        check_kernel("MatMulInteger", *inputs, constants=(1, 2, 3), **EXACT)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(
    ("a_shape", "b_shape"),
    [((2, 3, 9, 20), (2, 3, 20, 70)), ((3, 1, 4, 7), (2, 7, 5)), ((2, 5, 0), (0, 3))],
)
def test_stacks_broadcast(a_shape, b_shape, layout):
    a, b = layout(codes(np.uint8, *a_shape)), layout(codes(np.uint8, *b_shape))
    check_kernel("MatMulInteger", a, b, np.uint8(9), np.uint8(200), **EXACT)
