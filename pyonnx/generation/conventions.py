"""Finding a decoder's cache and its other inputs by the names that exporters give them."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

from pyonnx.errors import UnsupportedError
from pyonnx.ir import Array, Port, TensorType
from pyonnx.passes.decoders import IDS, LOGITS, PAST, POSITIONS, Decoder
from pyonnx.runtime import Program
from pyonnx.runtime.decoding import CacheTensor
from pyonnx.session import InferenceSession


def _positions(tokens: list[int], past: int) -> Array:
    return np.arange(past, past + len(tokens))


# Each input's values, from the new tokens and the number of those in the cache.
_VALUES: dict[str, Callable[[list[int], int], Any]] = {
    IDS: lambda tokens, past: tokens,
    "attention_mask": lambda tokens, past: np.ones(past + len(tokens), np.int64),
    POSITIONS: _positions,
    "cache_position": _positions,
    "use_cache_branch": lambda tokens, past: past > 0,
    "seqlens_k": lambda tokens, past: past + len(tokens) - 1,
    "total_sequence_length": lambda tokens, past: past + len(tokens),
}
_CACHE_TYPES = ("float32", "float16", "float64")
_MOST_LISTED = 8


class Feed(NamedTuple):
    position: int  # Among the model's inputs.
    values: Callable[[list[int], int], Any]
    type: TensorType

    def array(self, tokens: list[int], past: int) -> Array:
        rank = 2 if self.type.shape is None else self.type.rank
        return np.array(self.values(tokens, past), self.type.dtype, ndmin=rank)


class Interface(NamedTuple):
    program: Program
    feeds: list[Feed]
    cache: list[CacheTensor]
    logits: int  # Among the model's outputs.
    vocabulary: int
    context: int | None
    one_at_a_time: bool  # Whether the model takes only a single token in a run.


def find_interface(session: InferenceSession) -> Interface:
    program, _, decoder = session._engine.usual
    if decoder is None:
        raise _unsupported(session, f"it lacks {IDS!r}, {LOGITS!r} or a cache")
    try:
        cache = [
            _cache_tensor(index, port, decoder)
            for index, port in enumerate(decoder.inputs)
            if port.name.startswith(PAST)
        ]
        feeds = {
            port.name: _feed(index, port)
            for index, port in enumerate(decoder.inputs)
            if not port.name.startswith(PAST)
        }
    except ValueError as error:
        raise _unsupported(session, str(error)) from None
    ids = feeds[IDS].type
    return Interface(
        program,
        list(feeds.values()),
        cache,
        logits=list(decoder.outputs).index(LOGITS),
        vocabulary=decoder.vocabulary or _last_size(decoder.outputs[LOGITS]) or 2**31,
        context=decoder.context,
        one_at_a_time=_last_size(ids) == 1,
    )


def _last_size(tensor: TensorType) -> int | None:
    return tensor.shape[-1] if tensor.shape and isinstance(tensor.shape[-1], int) else None


def _feed(index: int, port: Port) -> Feed:
    if port.name not in _VALUES or not isinstance(port.type, TensorType):
        raise ValueError(f"there is no value to give its input {port.name!r}")
    outer = (port.type.shape or ())[:-1]
    is_fixed = (_last_size(port.type) or 1) > 1 or any(isinstance(n, int) and n != 1 for n in outer)
    if is_fixed or len(outer) > 1:
        raise ValueError(f"{port.name!r} is {port.type}, which is not one sequence of any length")
    return Feed(index, _VALUES[port.name], port.type)


def _cache_tensor(index: int, port: Port, decoder: Decoder) -> CacheTensor:
    name, past = port.name, port.type
    spellings = re.sub(r"^past(_key_values)?", "present", name), name.replace(PAST, "present", 1)
    present = next((output for output in spellings if output in decoder.outputs), None)
    if present is None:
        raise ValueError(f"its input {name!r} has no output {spellings[0]!r}")
    if not isinstance(past, TensorType) or str(past.dtype) not in _CACHE_TYPES:
        raise ValueError(f"{name!r} is {past}, not a tensor of {', '.join(_CACHE_TYPES)}")
    shape, axis = _empty_shape(name, past, decoder.outputs[present])
    return CacheTensor(
        index, list(decoder.outputs).index(present), np.empty(shape, past.dtype), axis
    )


def _empty_shape(name: str, past: TensorType, present: TensorType) -> tuple[list[int], int]:
    """The shape for no tokens of one sequence, and the axis that counts tokens.

    That is the last free axis. A free one before it is the batch, and any other size that the file
    leaves open, as it may the heads', is taken from what was inferred of the present.
    """
    declared = past.shape or ()
    inferred = present.shape if present.shape and present.rank == len(declared) else declared
    sizes = [old if isinstance(old, int) else new for old, new in zip(declared, inferred)]
    free = [axis for axis, size in enumerate(sizes) if not isinstance(size, int)]
    if not 0 < len(free) <= 2 or free[-1] < max(len(sizes) - 3, 1):
        raise ValueError(f"{name!r} is {past}, where only the batch and the length should be free")
    shape = [size if isinstance(size, int) else 1 for size in sizes]
    shape[free[-1]] = 0
    return shape, free[-1]


def _unsupported(session: InferenceSession, reason: str) -> UnsupportedError:
    optional = [name for name in _VALUES if name != IDS]
    return UnsupportedError(
        f"generate can't drive this model: {reason}. It looks for the inputs {IDS!r}, "
        f"'past_key_values.N.key' and 'past_key_values.N.value', perhaps with {_listed(optional)}, "
        f"and the outputs {LOGITS!r}, 'present.N.key' and 'present.N.value'. It found the inputs "
        f"{_listed(port.name for port in session.get_inputs())} and the outputs "
        f"{_listed(port.name for port in session.get_outputs())}. Export the decoder with its cache"
    )


def _listed(names: Iterable[str]) -> str:
    quoted = list(map(repr, names))
    more = f" and {len(quoted) - _MOST_LISTED} more" if len(quoted) > _MOST_LISTED else ""
    return ", ".join(quoted[:_MOST_LISTED]) + more or "(none)"
