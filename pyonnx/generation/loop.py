"""Reading prompts, and then a token for each sequence in every pass."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Generator, Iterator, Mapping, Sequence
from typing import Protocol

from pyonnx.generation.model import LanguageModel
from pyonnx.generation.state import Row, State
from pyonnx.ir import Array


class Search(Protocol):
    """The choices for one prompt, which has a single sequence at first."""

    prompt: list[int]
    result: list[int]

    def advance(self, logits: Sequence[Array]) -> list[tuple[int, int]]:
        """The next sequences, each as a present one and a token; none once it has ended.

        The logits, a row for each sequence, may be overwritten.
        """


class Prefix:
    """The state of the last call that finished, if it fits in `most_bytes`.

    Whoever takes it has it alone, so threads need no lock.
    """

    def __init__(self, most_bytes: int) -> None:
        self.most_bytes = most_bytes
        self._kept: dict[None, State] = {}  # At most one; a dict's `pop` is atomic.

    def take(self) -> State | None:
        return self._kept.pop(None, None)

    def keep(self, state: State) -> None:
        if not self.most_bytes:
            return
        if len(state.tokens) > 1 or any(len(bank.rows) > 1 for bank in state.banks):
            state.gather([max(state.whole_rows(), key=lambda row: row.length)])
        if state.nbytes <= self.most_bytes:
            self._kept[None] = state


def run(
    model: LanguageModel,
    searches: Sequence[Search],
    count: int,
    prefix: Prefix,
    encoded: Mapping[str, Array],
) -> Generator[None, None, None]:
    """Yield after each of up to `count` tokens. `encoded` has a row for each search."""
    if not count:
        return
    longest = max(len(search.prompt) for search in searches) + count
    if prefix.most_bytes and len(searches) == 1:
        longest = model.context or 2 * longest  # The next call may go on in the same memory.
    for state, logits in _read_prompts(model, searches, longest, prefix.take(), encoded):
        try:
            yield from _decode(model, searches, state, logits)
        except GeneratorExit:
            prefix.keep(state)
            raise
    prefix.keep(state)


def _read_prompts(
    model: LanguageModel,
    searches: Sequence[Search],
    longest: int,
    kept: State | None,
    encoded: Mapping[str, Array],
) -> list[tuple[State, list[Array]]]:
    """Prompts of one length are read together, so no arithmetic is spent on padding."""
    by_length = defaultdict(list)
    for source, search in enumerate(searches):
        by_length[len(search.prompt)].append(source)
    groups = []
    for length, sources in by_length.items():
        prompts = [searches[source].prompt for source in sources]
        state = State(model.layout, sources, longest if len(by_length) == 1 else length)
        shared = min(map(kept.reusable, prompts)) if kept else 0
        if kept and model.may_reuse(kept, shared, length):
            if len(searches) == 1:
                kept.truncate(shared)
                state, kept.longest = kept, longest
            else:
                state.gather([Row(kept, 0, shared)] * len(sources))
            state.sources = sources
        state.prompt_length = length
        rows = sources if len(by_length) > 1 else slice(None)
        state.constants = {name: array[rows] for name, array in encoded.items()}
        logits = model.read(state, [prompt[state.width :] for prompt in prompts])
        groups.append((state, list(logits)))
    if len(groups) > 1 and model.takes_padding and all(state.is_whole for state, _ in groups):
        joined = State(model.layout, [], longest)
        joined.gather([row for state, _ in groups for row in state.whole_rows()])
        return [(joined, [row for _, logits in groups for row in logits])]
    for state, _ in groups:
        state.longest = longest
    return groups


def _decode(
    model: LanguageModel, searches: Sequence[Search], state: State, logits: list[Array]
) -> Iterator[None]:
    rows = {source: [row] for row, source in enumerate(state.sources)}
    while True:
        moves = [
            (source, own[parent], token)
            for source, own in rows.items()
            for parent, token in searches[source].advance([logits[row] for row in own])
        ]
        yield
        if not moves:
            return
        places = state.select([parent for _, parent, _ in moves])
        rows, tokens = defaultdict(list), [[0]] * len(moves)
        for (source, _, token), place in zip(moves, places):
            rows[source].append(place)
            tokens[place] = [token]
        logits = list(model.read(state, tokens))
