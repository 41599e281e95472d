"""What a decoder remembers of some sequences: a row of each carried tensor for each of them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from pyonnx.generation.roles import Carried, Role
from pyonnx.ir import Array
from pyonnx.runtime.backend import DecodingContext, Mirror

_SPARE_TOKENS = 256


class Layout(NamedTuple):
    carried: Mapping[str, Carried]
    ends_align: bool  # Whether padding comes before a short sequence, instead of after it.


class Bank:
    """Growing tensors of one shape, stacked so that a single copy serves all layers.

    While a device has a mirror of them, `memory` is out of date.
    """

    def __init__(
        self, names: list[str], like: Carried, rows: int, length: int, capacity: int
    ) -> None:
        assert like.token_axis is not None
        self.names, self.like, self.axis, self.length = names, like, like.token_axis, length
        shape = list(like.shape)
        shape[self.axis] = self.capacity = max(capacity, length)
        if like.batch_axis is not None:
            shape[like.batch_axis] = rows
        self.memory = np.zeros((len(names), *shape), like.dtype)  # Padding must be finite.
        by_token = np.moveaxis(self.memory, self.axis + 1, 0)
        self._mirror: Mirror | None = None
        self._rows: Array = (  # [rows, tokens, ...]
            by_token[None]
            if like.batch_axis is None
            else np.moveaxis(by_token, like.batch_axis + 2, 0)
        )

    @property
    def rows(self) -> Array:
        self._leave_device()
        return self._rows

    def tensors(self, rows: int, length: int) -> list[Array]:
        self._leave_device()
        return self._views(slice(rows), slice(length))

    def pasts(self, rows: int, context: DecodingContext) -> list[Any]:
        """The tensors as a run takes them: on its device, where they then stay."""
        self._mirror = self._mirror or context.mirror(self.memory, is_empty=not self.length)
        views = self._views(slice(rows), slice(self.length))
        return self._mirror.tensors(views) if self._mirror else views

    def copy_row(self, source: int, target: int, first_token: int) -> None:
        tokens = slice(first_token, self.length)
        if self._mirror is None:
            self._rows[target, tokens] = self._rows[source, tokens]
        else:
            self._mirror.copy(*(self._views(slice(i, i + 1), tokens) for i in (target, source)))

    def _leave_device(self) -> None:
        if self._mirror is not None:
            self._mirror.fetch(self._views(slice(None), slice(self.length)))
            self._mirror = None

    def _views(self, rows: slice, tokens: slice) -> list[Array]:
        index: list[Any] = [slice(None)] * (self.axis + 2)
        index[-1] = tokens
        if self.like.batch_axis is not None:
            index[self.like.batch_axis + 1] = rows
        return list(self.memory[tuple(index)])


class Row(NamedTuple):
    state: State
    row: int
    length: int  # How many of its tokens count.


class State:
    """The tokens of some sequences, and the carried tensors that the model has made of them.

    `longest` is the most tokens that a row will need room for.
    """

    def __init__(self, layout: Layout, sources: Sequence[int], longest: int) -> None:
        self.layout, self.longest = layout, longest
        self.sources = list(sources)  # For each row, the prompt that it follows from,
        self.tokens: list[list[int]] = [[] for _ in sources]  # and those that the model has read.
        self.prompt_length = 0  # Of any of those prompts, which are all in one phase.
        self.constants: dict[str, Array] = {}
        self.fixed = {
            name: one.initial(len(sources))
            for name, one in layout.carried.items()
            if one.role is Role.FIXED
        }
        alike = defaultdict(list)
        for name, one in layout.carried.items():
            if one.role is Role.GROWING:
                alike[one].append(name)
        self.banks = [Bank(names, like, len(sources), 0, 0) for like, names in alike.items()]

    @property
    def width(self) -> int:
        return max(map(len, self.tokens))

    @property
    def nbytes(self) -> int:
        arrays = (*(bank.memory for bank in self.banks), *self.fixed.values())
        return sum(array.nbytes for array in arrays)

    @property
    def is_whole(self) -> bool:
        """Whether the banks have every token, which those of a sliding window may not."""
        return all(bank.length == self.width for bank in self.banks)

    def whole_rows(self) -> list[Row]:
        return [Row(self, row, len(tokens)) for row, tokens in enumerate(self.tokens)]

    def reusable(self, prompt: list[int]) -> int:
        """How many of the prompt's tokens the first row can stand for. One is left to read."""
        shared = _common_length(self.tokens[0], prompt[:-1])
        can_forget = self.is_whole and not self.fixed
        return shared if can_forget or shared == self.width else 0

    def truncate(self, length: int) -> None:
        """Forget the later tokens of the only row."""
        for bank in self.banks:
            bank.length -= self.width - length
        del self.tokens[0][length:]

    def reserve(self, new: int) -> None:
        """Make room for this many more tokens in each row."""
        rows = len(self.tokens)
        for index, old in enumerate(self.banks):
            if old.length + new > old.capacity:
                capacity = self._capacity(old.length + new, rows)
                bank = self.banks[index] = Bank(old.names, old.like, rows, old.length, capacity)
                bank.rows[:, : old.length] = old.rows[:rows, : old.length]

    def grow(self, new: int, presents: Mapping[str, Array]) -> None:
        """Take in a pass's new tokens. `presents` has the tensors that didn't grow in place."""
        for bank in self.banks:
            bank.length += new
        if not presents:
            return
        rows = len(self.tokens)
        places = {
            name: tensor
            for bank in self.banks
            for name, tensor in zip(bank.names, bank.tensors(rows, bank.length))
        }
        if any(array.shape != places[name].shape for name, array in presents.items()):
            self._restack({**places, **presents})
        else:
            for name, array in presents.items():
                places[name][...] = array

    def _restack(self, tensors: Mapping[str, Array]) -> None:
        """Sort the tensors into new banks, once a window has given them other lengths."""
        rows, alike = len(self.tokens), defaultdict(list)
        for name, array in tensors.items():
            like = self.layout.carried[name]
            expected = list(like.initial(rows).shape)
            if array.ndim == len(expected):
                expected[like.token_axis or 0] = array.shape[like.token_axis or 0]
            if list(array.shape) != expected:
                raise ValueError(f"{name!r} and its present differ in more than their length")
            alike[like, array.shape[like.token_axis or 0]].append(name)
        self.banks = [
            Bank(names, like, rows, length, length + 1) for (like, length), names in alike.items()
        ]
        for bank in self.banks:
            for name, place in zip(bank.names, bank.tensors(rows, bank.length)):
                place[...] = tensors[name]

    def _capacity(self, length: int, rows: int) -> int:
        spare = length // 2 + _SPARE_TOKENS // rows
        return max(min(length + spare, self.longest), length)

    def gather(self, rows: Sequence[Row]) -> None:
        """Become a copy of these rows: those of one state, or of several that are whole."""
        first, width = rows[0].state, max(row.length for row in rows)
        banks = []
        for index, old in enumerate(first.banks):
            length = width if first.is_whole else min(width, old.length)
            bank = Bank(old.names, old.like, len(rows), length, self._capacity(length, len(rows)))
            for target, (state, row, count) in enumerate(rows):
                tokens = state._held(state.banks[index], row)[:count]
                start = length - len(tokens) if self.layout.ends_align else 0
                bank.rows[target, start : start + len(tokens)] = tokens
            banks.append(bank)
        self.fixed = {
            name: np.concatenate([state.fixed[name][row : row + 1] for state, row, _ in rows])
            if self.layout.carried[name].batch_axis is not None
            else array
            for name, array in first.fixed.items()
        }
        self.constants, self.prompt_length = _constants(rows), first.prompt_length
        self.tokens = [state.tokens[row][:length] for state, row, length in rows]
        self.sources = [state.sources[row] for state, row, _ in rows]
        self.banks = banks

    def _held(self, bank: Bank, row: int) -> Array:
        """The row's tokens, without padding."""
        count = min(len(self.tokens[row]), bank.length)
        start = bank.length - count if self.layout.ends_align else 0
        tokens: Array = bank.rows[row, start : start + count]
        return tokens

    def select(self, parents: Sequence[int]) -> Sequence[int]:
        """Have a row for each of these, which may repeat, and say where each is now.

        Rows stay in place where they can, and a copy leaves out what its place already holds.
        """
        count, whole = len(parents), self.whole_rows()
        if count > len(whole) or max(whole[parent].length for parent in parents) < self.width:
            self.gather([whole[parent] for parent in parents])
            return range(count)
        staying = {parent: index for index, parent in enumerate(parents) if parent < count}
        if len(staying) == len(whole):
            return parents
        places = {index: parent for parent, index in staying.items()}
        free = sorted(set(range(count)) - staying.keys(), key=self.sources.__getitem__)
        moving = [index for index in range(count) if index not in places]
        moving.sort(key=lambda index: self.sources[parents[index]])
        origins = list(range(count))
        for index, place in zip(moving, free):
            self._copy_row(parents[index], place)
            places[index], origins[place] = place, parents[index]
        sources = [self.sources[origin] for origin in origins]
        if sources != self.sources:
            self.constants = _constants([whole[origin] for origin in origins])
        self.fixed = {name: array[origins] for name, array in self.fixed.items()}
        self.sources, self.tokens = sources, [list(self.tokens[origin]) for origin in origins]
        return [places[index] for index in range(count)]

    def _copy_row(self, source: int, target: int) -> None:
        same = 0
        if self.sources[source] == self.sources[target] and self.is_whole:
            padding = self.width - len(self.tokens[source]) if self.layout.ends_align else 0
            same = padding + _common_length(self.tokens[source], self.tokens[target])
        for bank in self.banks:
            bank.copy_row(source, target, same)


def _constants(rows: Sequence[Row]) -> dict[str, Array]:
    """The beams of a single prompt are views of one row."""
    first, index, _ = rows[0]
    if all(state.sources[row] == first.sources[index] for state, row, _ in rows):
        return {
            name: np.broadcast_to(array[index], (len(rows), *array.shape[1:]))
            for name, array in first.constants.items()
        }
    return {
        name: np.concatenate([state.constants[name][row : row + 1] for state, row, _ in rows])
        for name in first.constants
    }


def _common_length(first: list[int], second: list[int]) -> int:
    differing = (index for index, (a, b) in enumerate(zip(first, second)) if a != b)
    return next(differing, min(len(first), len(second)))
