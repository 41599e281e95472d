"""Choosing the next token from its logits."""

from __future__ import annotations

import math
import numbers
from collections.abc import Callable, Iterable

import numpy as np

from pyonnx.errors import InputError
from pyonnx.ir import Array


class Sampler:
    """Applies the penalty, the temperature, top-k and top-p in turn. Ties at a cut all stay."""

    def __init__(
        self,
        prompt: Iterable[int],
        temperature: float | None,
        top_k: int | None,
        top_p: float | None,
        repetition_penalty: float,
        seed: int | None,
    ) -> None:
        if temperature is None:
            temperature = 0 if top_k is None and top_p is None else 1
        self._temperature = _checked("temperature", temperature, "0 or more", lambda x: x >= 0)
        self._top_k = None if top_k is None else checked_count("top_k", top_k, least=1)
        self._top_p = _checked(
            "top_p", 1 if top_p is None else top_p, "above 0 and at most 1", lambda x: 0 < x <= 1
        )
        self._penalty = _checked(
            "repetition_penalty", repetition_penalty, "above 0", lambda x: x > 0
        )
        self._random = np.random.default_rng(
            None if seed is None else checked_count("seed", seed, least=0)
        )
        self._seen = set(prompt)

    def choose(self, logits: Array) -> int:
        if self._penalty != 1:
            logits = self._penalized(logits)
        token = int(logits.argmax())  # A NaN counts as the largest.
        if not math.isfinite(logits[token]):
            raise InputError(
                f"the model's largest logit is {logits[token]}, so no token can be chosen; "
                "if it runs in a narrow type, try float32"
            )
        if self._temperature:
            token = self._sample(logits, float(logits[token]))
        self._seen.add(token)
        return token

    def _penalized(self, logits: Array) -> Array:
        seen = np.fromiter(self._seen, np.intp)
        seen, logits = seen[seen < len(logits)], logits.astype(np.float64)
        logits[seen] *= np.where(logits[seen] > 0, 1 / self._penalty, self._penalty)
        return logits

    def _sample(self, logits: Array, peak: float) -> int:
        tokens = np.arange(len(logits))
        if self._top_k is not None and self._top_k < len(logits):
            tokens = np.flatnonzero(logits >= np.partition(logits, -self._top_k)[-self._top_k])
            logits = logits[tokens]
        with np.errstate(over="ignore", under="ignore"):
            weights = np.exp((logits.astype(np.float64) - peak) / self._temperature)
        if self._top_p < 1:
            descending = np.sort(weights)[::-1]
            sums = descending.cumsum()
            weights[weights < descending[sums.searchsorted(self._top_p * sums[-1])]] = 0
        sums = weights.cumsum()
        return int(tokens[sums.searchsorted((1 - self._random.random()) * sums[-1])])


def checked_count(name: str, value: object, least: int) -> int:
    if not isinstance(value, numbers.Integral) or int(value) < least:
        raise InputError(f"{name} must be an integer of {least} or more, not {value!r}")
    return int(value)


def _checked(name: str, value: object, allowed: str, holds: Callable[[float], bool]) -> float:
    if not (isinstance(value, numbers.Real) and math.isfinite(value) and holds(float(value))):
        raise InputError(f"{name} must be a number that is {allowed}, not {value!r}")
    return float(value)
