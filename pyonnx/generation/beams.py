"""Beam search, which scores and ends as that of transformers does."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from pyonnx.generation.rules import Rules
from pyonnx.generation.sampling import check_peak
from pyonnx.ir import Array

_BLOCK = 512  # Tokens that share a peak in `_best`.


class BeamSearch:
    """A `loop.Search` that keeps the `width` likeliest sequences."""

    def __init__(self, prompt: list[int], rules: Rules, width: int) -> None:
        self.prompt, self._rules, self._width = prompt, rules, width
        self.result: list[int] = []
        self._running: list[tuple[float, list[int]]] = [(0.0, [])]  # Sums of log-probabilities.
        self._finished: list[tuple[float, list[int]]] = []  # With the length penalty; best first.

    def advance(self, logits: Sequence[Array]) -> list[tuple[int, int]]:
        rules, length = self._rules, len(self._running[0][1]) + 1
        running: list[tuple[float, list[int]]] = []
        moves = []
        for rank, (score, beam, token) in enumerate(self._candidates(logits)):
            tokens, stops = self._running[beam][1], token in rules.stop_tokens
            if stops or length == rules.max_new_tokens:
                if rank < self._width:
                    ended = tokens if stops else [*tokens, token]
                    self._finished.append((score / length**rules.length_penalty, ended))
            elif len(running) < self._width:
                running.append((score, [*tokens, token]))
                moves.append((beam, token))
        self._running = running
        self._finished = sorted(self._finished, key=lambda ended: -ended[0])[: self._width]
        if running and self._may_improve(length):
            return moves
        self.result = self._finished[0][1]
        return []

    def _candidates(self, logits: Sequence[Array]) -> list[tuple[float, int, int]]:
        """The best first, and enough to fill the beams even if each may stop in every way."""
        count = self._width + len(self._rules.stop_tokens)
        candidates = []
        for beam, (scores, (total, tokens)) in enumerate(zip(logits, self._running)):
            _normalize(scores)
            self._rules.apply(scores, self.prompt + tokens, len(self.prompt))
            if self._rules.renormalize:
                _normalize(scores)
            best = _best(scores, count)
            totals = scores[best] + np.float32(total)
            candidates += [(x, beam, token) for x, token in zip(totals.tolist(), best.tolist())]
        check_peak(max(candidates, default=[-np.inf])[0])
        return sorted(candidates, key=lambda candidate: -candidate[0])

    def _may_improve(self, length: int) -> bool:
        rules = self._rules
        if len(self._finished) < self._width:
            return True
        if rules.early_stopping is True:
            return False
        if rules.early_stopping == "never" and rules.length_penalty > 0:
            length = rules.max_new_tokens
        return bool(self._running[0][0] / length**rules.length_penalty > self._finished[-1][0])


def _normalize(scores: Array) -> None:
    """Turn logits into log-probabilities, in place."""
    peak = scores.max()
    check_peak(peak)
    with np.errstate(over="ignore", under="ignore"):
        scores -= peak
        scores -= np.log(np.exp(scores).sum())


def _best(scores: Array, count: int) -> Array:
    """The tokens of the `count` largest finite scores. Blocks' peaks rule most out cheaply."""
    peaks = scores[: len(scores) // _BLOCK * _BLOCK].reshape(-1, _BLOCK).max(axis=1)
    floor = np.partition(peaks, -count)[-count] if len(peaks) >= count else -np.inf
    tokens = np.flatnonzero(scores >= max(floor, np.finfo(scores.dtype).min))
    best: Array = tokens[np.argsort(-scores[tokens], kind="stable")[:count]]
    return best
