"""Random quantised tensors, for the tests of the operators that take them."""

import numpy as np


def codes(dtype, *shape, seed=0):
    """The full range of an integer type."""
    limits = np.iinfo(dtype)
    rng = np.random.default_rng([seed, *shape])
    return np.asarray(rng.integers(limits.min, limits.max, shape, dtype, endpoint=True))


def scales(*shape, seed=0):
    return np.asarray(np.random.default_rng([seed, *shape]).uniform(0.01, 0.03, shape), np.float32)


def quantized(dtype, *shape, parameters=(), seed=0):
    """Codes with their scale and zero point."""
    zero_point = codes(dtype, *parameters, seed=seed + 100)
    return codes(dtype, *shape, seed=seed), scales(*parameters, seed=seed), zero_point


def assert_same_codes(actual, expected):
    """Engines may round a near tie differently, so a few codes may be one apart."""
    ((got,), (wanted,)) = actual, expected
    assert (got.dtype, got.shape) == (wanted.dtype, wanted.shape)
    distance = abs(got.astype(int) - wanted.astype(int))
    assert distance.max() <= 1
    assert distance.mean() <= 0.02
