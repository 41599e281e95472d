import itertools

import numpy as np
import pytest

from tests.ops.codes import assert_same_codes, codes, quantized, scales
from tests.ops.microsoft.support import assert_agrees, on_both, vendor_model
from tests.support import assert_same, run, sample


@pytest.mark.parametrize("flags", list(itertools.product([0, 1], repeat=4)))
def test_fused_matmul_transposes(flags):
    attrs = dict(zip(["transA", "transB", "transBatchA", "transBatchB"], flags))
    assert_agrees("FusedMatMul", sample(3, 3, 3, 3), sample(3, 3, 3, 3, seed=1), alpha=0.5, **attrs)


@pytest.mark.parametrize(("a", "b"), [((4,), (2, 3, 4)), ((2, 4, 3), (4,)), ((4, 2), (5, 3, 4))])
def test_fused_matmul_broadcasts_and_leaves_vectors_alone(a, b):
    inputs = sample(*a), sample(*b)
    left, right = (x.mT if x.ndim > 1 else x for x in inputs)
    assert_same(run(*vendor_model("FusedMatMul", *inputs, transA=1, transB=1)), [left @ right])


@pytest.mark.parametrize("columns", [(), (9,)])
@pytest.mark.parametrize("bias", [None, codes("int16", 9).astype(np.int32)])
@pytest.mark.parametrize("attrs", [{}, {"transA": 1, "alpha": 0.5}, {"transB": 1}])
def test_qgemm(columns, bias, attrs):
    inputs = *quantized("uint8", 9, 9), *quantized("uint8", 9, 9, parameters=columns, seed=1), bias
    assert_agrees("QGemm", *inputs, **attrs)
    assert_same_codes(*on_both("QGemm", *inputs, np.float32(0.5), np.uint8(101), **attrs))


@pytest.mark.parametrize("columns", [(), (5,)])
@pytest.mark.parametrize("complete", [False, True])
def test_integer_products_with_real_results(columns, complete):
    b, b_scale, b_zero = quantized("uint8", 16, 5, parameters=columns)
    a_zero, *rest = (np.uint8(9), b_zero, sample(5)) if complete else (None, None, None)
    a = codes("uint8", 2, 3, 16)
    assert_agrees("MatMulIntegerToFloat", a, b, scales(seed=1), b_scale, a_zero, *rest)
    assert_agrees("DynamicQuantizeMatMul", sample(2, 3, 16), b, b_scale, *rest)
