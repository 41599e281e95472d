"""Which tokens may come next, with the meanings and the order that transformers gives these."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from pyonnx.ir import Array

MOST_LENGTH_PENALTY = 10  # Of either sign, so that no length to that power leaves a float's range.


@dataclass(frozen=True)
class Rules:
    max_new_tokens: int = 0
    stop_tokens: frozenset[int] = frozenset()
    repetition_penalty: float = 1.0
    no_repeat_ngram_size: int = 0
    bad_words: Sequence[list[int]] = ()
    min_length: int = 0  # The prompt counts.
    min_new_tokens: int = 0
    forced: Mapping[int, int] = field(default_factory=dict)  # By position.
    forced_last: Sequence[int] = ()
    suppressed: Sequence[int] = ()
    suppressed_first: Sequence[int] = ()
    renormalize: bool = False  # These three are for beams.
    length_penalty: float = 1.0
    early_stopping: bool | str = False

    def apply(self, scores: Array, tokens: list[int], prompt_length: int) -> None:
        """Change the scores of the token that follows `tokens`, in place."""
        length, made = len(tokens), len(tokens) - prompt_length
        if self.repetition_penalty != 1:
            seen, penalty = _known(tokens, scores), self.repetition_penalty
            old = scores[seen]
            with np.errstate(all="ignore"):
                scores[seen] = np.where(old < 0, old * penalty, old / penalty)
        banned = [
            words[-1] for words in self.bad_words if tokens[length - len(words) + 1 :] == words[:-1]
        ]
        if size := self.no_repeat_ngram_size:
            last = tokens[length - size + 1 :]
            ends = range(size - 1, length)
            banned += [tokens[end] for end in ends if tokens[end - size + 1 : end] == last]
        if length < self.min_length or made < self.min_new_tokens:
            banned += self.stop_tokens
        banned += self.suppressed
        first_free = max(prompt_length, max(self.forced, default=0) + 1)
        if length == first_free:
            banned += self.suppressed_first
        if banned:
            scores[_known(banned, scores)] = -np.inf
        forced: Sequence[int] = [self.forced[length]] if length in self.forced else ()
        if self.forced_last and made == self.max_new_tokens - 1:
            forced = self.forced_last
        if forced:
            scores[:] = -np.inf
            scores[_known(forced, scores)] = 0


def _known(tokens: Sequence[int], scores: Array) -> Array:
    """A model may read tokens that it has no logits for."""
    array = np.array(tokens, np.intp)
    return array[array < len(scores)]
