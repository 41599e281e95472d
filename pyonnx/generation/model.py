"""A decoder's graphs, run on a state."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from pyonnx.engine import Engine
from pyonnx.errors import ModelError, OutOfMemoryError, UnsupportedError
from pyonnx.generation.phases import Phases
from pyonnx.generation.roles import USE_CACHE, Network, Role, Step
from pyonnx.generation.state import Layout, State
from pyonnx.ir import Array
from pyonnx.passes.decoders import MASK, POSITIONS, Lengths
from pyonnx.runtime.decoding import CachedExecutor, Room

_TOKENS_IN_A_PASS = 8  # About how many of a prompt cost as much as one alone.


class LanguageModel:
    """`later` takes a cache. `first`, if there is one, is a separate graph that starts it.

    `phases` are those that the folder states; the graphs may show more.
    """

    def __init__(
        self,
        later: Engine,
        first: Engine | None = None,
        encoded: Collection[str] = (),
        phases: Phases | None = None,
    ) -> None:
        self._later = network = Network(later, encoded)
        self._first = network if first is None else Network(first, encoded, network.carried)
        for name in network.carried:
            if name not in encoded and name not in self._first.presents:
                raise UnsupportedError(f"no graph gives a value for the decoder's input {name!r}")
        facts = network.facts
        self.layout = Layout(network.carried, ends_align=facts.lengths is not Lengths.OWN)
        self.vocabulary = network.vocabulary or self._first.vocabulary or 2**31
        self.context = facts.context or self._first.facts.context
        self.rows_interact = facts.rows_interact
        stated = phases or Phases()
        switches = facts.switches.union(self._first.facts.switches, stated.switches)
        self.phases = stated._replace(switches=switches)
        self.takes_batches = network.ids_size(-2) is None and all(
            one.batch_axis is not None for one in network.carried.values()
        )
        self.takes_padding = facts.lengths is Lengths.OWN or (
            facts.lengths is Lengths.MASKED and network.takes(MASK) and network.takes(POSITIONS)
        )
        # A graph for later passes alone was traced with one token, so it may have no causal mask.
        self._continues_singly = first is not None or network.takes(USE_CACHE)
        self._executors: list[CachedExecutor] = []

    def may_reuse(self, kept: State, shared: int, length: int) -> bool:
        """Whether a cache of a prompt's first tokens is what a cold call makes, and saves time."""
        if not all(self.phases.is_steady(n, length) for n in (kept.prompt_length, shared + 1)):
            return False
        if self._continues_singly and self._first.ids_size(-1) != 1:
            shared -= (length - shared - 1) * _TOKENS_IN_A_PASS
        return shared > 0

    def read(self, state: State, tokens: Sequence[Sequence[int]]) -> Array:
        """Add as many tokens to each row, and give the logits that follow: [rows, vocabulary]."""
        ids, start = np.array(tokens), 0
        try:
            executor = self._executors.pop()
        except IndexError:
            executor = CachedExecutor(self._later.engine.backend)
        try:
            while True:
                network = self._later if state.width else self._first
                singly = network.ids_size(-1) == 1 or (state.width and self._continues_singly)
                end = start + 1 if singly else ids.shape[1]
                logits = self._pass(executor, network, state, ids[:, start:end])
                if end == ids.shape[1]:
                    break
                start = end
        except OutOfMemoryError:
            raise
        except MemoryError as error:
            size = f"{len(ids)} x {state.width + ids.shape[1]} tokens"
            raise OutOfMemoryError(f"a cache of {size} is too large to allocate") from error
        if executor.recycle():
            self._executors.append(executor)
        return np.asarray(logits.reshape(len(ids), -1, logits.shape[-1])[:, -1], np.float32)

    def _pass(self, executor: CachedExecutor, network: Network, state: State, ids: Array) -> Array:
        """Run the graph once, put its presents in the state, and give its logits."""
        (rows, new), width = ids.shape, state.width
        step = Step(ids, np.array([[len(tokens)] for tokens in state.tokens]), width, width + new)
        state.reserve(new)
        inputs: list[Any] = [None] * len(network.facts.inputs)
        for feed in network.feeds:
            inputs[feed.place] = feed.array(step)
        lasting = executor.context.lasting(list(state.constants.values()))
        values: dict[str, Any] = dict(zip(state.constants, lasting)) | state.fixed
        rooms, growing = [], []
        for bank in state.banks:
            for name, past in zip(bank.names, bank.pasts(rows, executor.context)):
                values[name] = past
                growing.append(name)
                rooms.append(Room(past, bank.axis, bank.length + new, network.presents[name]))
        for name, place in network.places.items():
            inputs[place] = values[name] if name in values else network.carried[name].initial(rows)
        new_constants = [] if width else [name for name in network.presents if name not in values]
        replaced = [*state.fixed, *new_constants]
        wanted = [network.logits, *(network.presents[name] for name in replaced)]

        engine = network.engine
        engine.origin.check_maps()
        (logits, *outputs), strays = executor.advance(
            engine.usual.program, inputs, wanted, rooms, engine.settings.threads
        )
        for name, output in zip(replaced, outputs):
            is_fixed = self.layout.carried[name].role is Role.FIXED
            (state.fixed if is_fixed else state.constants)[name] = output
        try:
            state.grow(new, {growing[index]: present for index, present in strays.items()})
        except ValueError as error:
            raise ModelError(f"the model's cache can't be fed back: {error}") from error
        for tokens, added in zip(state.tokens, ids.tolist()):
            tokens += added
        result: Array = logits
        return result
