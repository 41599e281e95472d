import numpy as np
import pytest

import pyonnx
from pyonnx.generation.sampling import Sampler

CHANCES = np.array([0.1, 0.4, 0.0, 0.3, 0.2])
with np.errstate(divide="ignore"):
    LOGITS = np.log(CHANCES, dtype=np.float32)


def sampler(prompt=(), temperature=None, top_k=None, top_p=None, repetition_penalty=1.0):
    return Sampler(prompt, temperature, top_k, top_p, repetition_penalty, seed=0)


@pytest.mark.parametrize(
    ("options", "weights"),
    [
        ({}, [0, 1, 0, 0, 0]),
        ({"temperature": 1}, CHANCES),
        ({"temperature": 0.5}, CHANCES**2),
        ({"temperature": 1e-320}, [0, 1, 0, 0, 0]),
        ({"temperature": 0, "top_k": 3}, [0, 1, 0, 0, 0]),
        ({"top_k": 2}, [0, 4, 0, 3, 0]),
        ({"top_k": 99}, CHANCES),
        ({"top_p": 0.75}, [0, 4, 0, 3, 2]),
        ({"top_p": 0.01}, [0, 1, 0, 0, 0]),
        ({"top_k": 3, "top_p": 0.75}, [0, 4, 0, 3, 0]),
    ],
)
def test_frequencies(options, weights):
    choose = sampler(**options).choose
    shares = np.bincount([choose(LOGITS) for _ in range(2000)], minlength=5) / 2000
    np.testing.assert_array_equal(shares > 0, np.array(weights) > 0)
    np.testing.assert_allclose(shares, weights / np.sum(weights), atol=0.03)


@pytest.mark.parametrize("logits", [[4.0, 3.0, 2.5, 1.0], [-2.0, -2.5, -3.0, -9.0]])
def test_the_penalty_lowers_each_seen_token_once(logits):
    choose = sampler(prompt=[0, 0], repetition_penalty=2).choose
    assert [choose(np.float16(logits)) for _ in range(4)] == [1, 2, 0, 0]


@pytest.mark.parametrize("logits", [[1, np.nan, 2], [np.inf, 0], [-np.inf, -np.inf]])
def test_logits_that_favour_no_token_are_an_error(logits):
    with pytest.raises(pyonnx.InputError, match="largest logit"):
        sampler().choose(np.array(logits))
