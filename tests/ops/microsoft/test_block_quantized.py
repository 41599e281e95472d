import numpy as np
import pytest

import pyonnx
from tests.ops.codes import codes, scales
from tests.ops.microsoft.support import assert_agrees, on_both, vendor_model
from tests.support import assert_same, run, run_onnxruntime, sample


@pytest.mark.parametrize("depth", [32, 40])
@pytest.mark.parametrize("bias", [None, sample(5)])
@pytest.mark.parametrize(
    ("bits", "zero_points"),
    [(bits, kind) for bits in (2, 4, 8) for kind in ("none", "packed")] + [(4, "real")],
)
def test_matmul_n_bits(bits, depth, zero_points, bias):
    blocks = -(-depth // 16)
    zero = {"packed": codes("uint8", 5, -(-blocks * bits // 8)), "real": 7 + sample(5, blocks)}
    weights = codes("uint8", 5, blocks, 2 * bits), scales(5, blocks), zero.get(zero_points)
    attrs = {"K": depth, "N": 5, "bits": bits, "block_size": 16}
    assert_agrees("MatMulNBits", sample(2, 3, depth), *weights, None, bias, **attrs)


def matrix_with_blocks_named_by(g_idx, zero_points=None):
    weights = codes("uint8", 5, 3, 8), scales(15), zero_points, g_idx.astype(np.int32)
    return vendor_model("MatMulNBits", sample(2, 48), *weights, K=48, N=5, block_size=16)


def test_g_idx_chooses_the_block_of_each_input():
    """Beside g_idx, onnxruntime ignores packed zero points, so it is given real ones."""
    g_idx, packed, real = np.arange(48) % 3, np.uint8([[0x21, 3]] * 5), np.float32([[1, 2, 3]] * 5)
    expected = run_onnxruntime(*matrix_with_blocks_named_by(g_idx, real))
    for zero_points in packed, real:
        assert_same(run(*matrix_with_blocks_named_by(g_idx, zero_points)), expected)


def test_g_idx_out_of_range_is_refused():
    with pytest.raises(pyonnx.Error, match="one of the 3 blocks"):
        run(*matrix_with_blocks_named_by(np.arange(48) % 3 - 1))


def test_empty_weights_give_the_bias():
    inputs = sample(2, 16), codes("uint8", 0, 1, 8), scales(0), None, None, sample(5)
    assert_agrees("MatMulNBits", *inputs, K=16, N=5, block_size=16)


INDICES = np.array([[0, -1], [3, 2]])


@pytest.mark.parametrize("bits", [2, 4, 8])
@pytest.mark.parametrize("zero_points", [False, True])
def test_gather_from_packed_bytes(bits, zero_points):
    zero = codes("uint8", 4, 2, -(-3 * bits // 8)) if zero_points else None
    inputs = codes("uint8", 4, 2, 6 * bits), INDICES, scales(4, 2, 3), zero
    assert_agrees("GatherBlockQuantized", *inputs, bits=bits, block_size=16, quantize_axis=-1)


@pytest.mark.parametrize("dtype", ["int4", "uint4"])
@pytest.mark.parametrize("gather_axis", [0, 1, -1])
@pytest.mark.parametrize("zero_points", [False, True])
def test_gather_from_four_bit_tensors(dtype, gather_axis, zero_points):
    zero = codes("int8", 4, 3, 5).astype(dtype) if zero_points else None
    inputs = codes("int8", 4, 40, 5).astype(dtype), INDICES, scales(4, 3, 5), zero
    attrs = {"block_size": 16, "gather_axis": gather_axis, "constant": (0, 3)}
    assert_agrees("GatherBlockQuantized", *inputs, **attrs)


def test_gather_from_float8_with_one_scale():
    inputs = sample(4, 6).astype("float8_e4m3fn"), INDICES, scales(1, 1)
    assert_agrees("GatherBlockQuantized", *inputs, block_size=0, constant=(0,))


def test_an_index_out_of_range_gathers_zeros():
    inputs = codes("uint8", 4, 8), np.int32([4, 1, -5]), scales(4, 1)
    ours, theirs = on_both("GatherBlockQuantized", *inputs, block_size=16)
    assert_same(ours, theirs)
    assert not ours[0][::2].any()
