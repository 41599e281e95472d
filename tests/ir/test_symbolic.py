import operator
import random

import pytest

from pyonnx.ir import symbolic
from pyonnx.ir.symbolic import broadcast, evaluate, is_nonnegative, symbol, unknown

A, B = symbol("a"), symbol("b")


def random_size(rng, sizes, depth):
    """An expression, and its value worked out with ints."""
    if depth == 0:
        return rng.choice([(A, sizes["a"]), (B, sizes["b"]), *((n, n) for n in (-3, 0, 1, 2, 5))])
    (x, x_value), (y, y_value) = (random_size(rng, sizes, depth - 1) for _ in range(2))
    pairs = [(f, f) for f in (operator.add, operator.sub, operator.mul)]
    pairs += [(symbolic.minimum, min), (symbolic.maximum, max)]
    if rng.random() < 0.4:
        y = y_value = rng.choice([2, 3, 4, -2])
    if y_value and isinstance(y, int):
        pairs += [(operator.floordiv, operator.floordiv)] * 3 + [(operator.mod, operator.mod)]
    elif y_value:
        pairs += [(operator.floordiv, operator.floordiv)]
    on_symbols, on_ints = rng.choice(pairs)
    return on_symbols(x, y), on_ints(x_value, y_value)


def test_arithmetic_agrees_with_ints():
    rng = random.Random(0)
    for _ in range(2000):
        sizes = {"a": rng.randrange(12), "b": rng.randrange(12)}
        size, value = random_size(rng, sizes, 3)
        assert evaluate(size, sizes) == value, (size, sizes)
        assert value >= 0 or not is_nonnegative(size), size


def test_equal_sizes_have_one_form():
    assert (A + B) * (A - B) == A * A - B * B
    assert (6 * A * B) // (2 * B) == 3 * A
    assert ((A + 1) // 2 + 1) // 2 == (A + 3) // 4
    assert A + 1 - A == 1
    assert broadcast(broadcast(A, B), A) == broadcast(B, A)
    assert unknown("a") != unknown("a")


def test_broadcasting():
    assert [broadcast(A, 1), broadcast(1, A), broadcast(A, 3), broadcast(0, A)] == [A, A, 3, 0]
    with pytest.raises(ValueError, match="2 and 3"):
        broadcast(2, 3)


def test_spelling():
    sizes = [A + B, A // 2, (A + 1) // 2, 2 * (A // 2), 3 - A]
    assert list(map(str, sizes)) == ["a + b", "a // 2", "(a + 1) // 2", "2*(a // 2)", "-a + 3"]


def test_a_size_that_grows_too_long_becomes_unknown():
    size = A
    for _ in range(3000):
        size = symbolic.maximum(size - B, 0)
    assert is_nonnegative(size)
    assert len(str(size)) < 1000
