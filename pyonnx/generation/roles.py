"""What each input of a decoder means, going by the names that exporters give them."""

from __future__ import annotations

import enum
import re
from collections.abc import Callable, Collection, Iterable
from typing import Any, NamedTuple

import numpy as np

from pyonnx.engine import Engine
from pyonnx.errors import UnsupportedError
from pyonnx.ir import Array, Port, TensorType
from pyonnx.passes.decoders import IDS, LOGITS, MASK, PAST, POSITIONS, PRESENT, Decoder


class Step(NamedTuple):
    """One pass over some sequences."""

    ids: Array  # [sequences, new]
    cached: Array  # How many tokens each has had before: [sequences, 1].
    width: int  # The most of those.
    total: int  # That, and the new ones.


USE_CACHE = "use_cache_branch"
FEEDS: dict[str, Callable[[Step], Any]] = {
    IDS: lambda step: step.ids,
    MASK: lambda step: np.arange(step.total) >= step.width - step.cached,
    POSITIONS: lambda step: step.cached + np.arange(step.total - step.width),
    "cache_position": lambda step: np.arange(step.width, step.total),
    USE_CACHE: lambda step: step.width > 0,
    "seqlens_k": lambda step: step.cached[:, 0] + (step.total - step.width - 1),
    "past_sequence_length": lambda step: step.width,
    "total_sequence_length": lambda step: step.total,
    "num_logits_to_keep": lambda step: 1,
    "logits_to_keep": lambda step: 1,
}


class Role(enum.Enum):
    GROWING = enum.auto()  # Has an entry for each token, as keys and values do.
    FIXED = enum.auto()  # Is replaced in each pass, as a recurrent layer's state is.
    CONSTANT = enum.auto()  # Follows from the encoder's inputs alone.


ROLES = {  # The first pattern that is found in an input's name decides.
    r"^encoder_|^past.*[._](encoder|cross)[._]": Role.CONSTANT,
    r"^past.*(conv|ssm|recurrent|state)": Role.FIXED,
    r"^past": Role.GROWING,
}
_MOST_LISTED = 8


class Feed(NamedTuple):
    place: int  # Among the graph's inputs.
    values: Callable[[Step], Any]
    type: TensorType

    def array(self, step: Step) -> Array:
        shape = (None, None) if self.type.shape is None else self.type.shape
        array = np.array(self.values(step), self.type.dtype, ndmin=len(shape))
        if len(shape) == 3 and isinstance(shape[0], int):  # Positions in time, height and width.
            return np.broadcast_to(array, (shape[0], *array.shape[1:]))
        return array


class Carried(NamedTuple):
    """A tensor of the state."""

    role: Role
    dtype: np.dtype[Any]
    shape: tuple[int, ...]  # For one sequence that has no tokens yet.
    batch_axis: int | None
    token_axis: int | None

    def initial(self, sequences: int) -> Array:
        shape = [sequences if axis == self.batch_axis else n for axis, n in enumerate(self.shape)]
        return np.zeros(shape, self.dtype)


class Network:
    """One of a decoder's graphs, and the role of each of its inputs.

    `pasts` are those of the graph that follows, if this one only starts a cache. `encoded` has the
    names of the constants that an encoder gives.
    """

    def __init__(
        self, engine: Engine, encoded: Collection[str] = (), pasts: Collection[str] = ()
    ) -> None:
        self.engine = engine
        self.feeds: list[Feed] = []
        self.carried: dict[str, Carried] = {}
        self.places: dict[str, int] = {}  # Of each carried tensor among the inputs,
        self.presents: dict[str, int] = {}  # and of its next value among the outputs.
        if engine.usual.decoder is None:
            raise _unsupported(engine, f"it lacks {IDS!r}, {LOGITS!r} or a cache")
        self.facts: Decoder = engine.usual.decoder
        self.logits = list(self.facts.outputs).index(LOGITS)
        self._ports = {port.name: port for port in self.facts.inputs}
        try:
            self._assign_roles(encoded, pasts)
        except ValueError as error:
            raise _unsupported(engine, str(error)) from None

    def takes(self, name: str) -> bool:
        return name in self._ports

    def ids_size(self, axis: int) -> int | None:
        """The number of sequences (-2) or of tokens (-1), if the file fixes it."""
        return fixed_size(self._ports[IDS].type, axis)

    @property
    def vocabulary(self) -> int | None:
        return self.facts.vocabulary or fixed_size(self.facts.outputs[LOGITS], -1)

    def _assign_roles(self, encoded: Collection[str], pasts: Collection[str]) -> None:
        outputs = {name: index for index, name in enumerate(self.facts.outputs)}
        for place, port in enumerate(self.facts.inputs):
            role = next((role for text, role in ROLES.items() if re.search(text, port.name)), None)
            is_supplied = role is not Role.CONSTANT or port.name in encoded
            if role is None or not (is_supplied or (encoded and port.name.startswith(PAST))):
                self.feeds.append(_feed(place, port))
                continue
            present = present_of(port.name, outputs)
            if present is None and role is not Role.CONSTANT:
                raise ValueError(
                    f"its input {port.name!r} has no output {_presents(port.name)[0]!r}"
                )
            self.carried[port.name] = _carried(role, port, self.facts.outputs.get(present or ""))
            self.places[port.name] = place
        for name in (*self.carried, *pasts):
            if name not in encoded and (present := present_of(name, outputs)):
                self.presents[name] = outputs[present]
            elif name in pasts and name not in encoded:
                raise ValueError(f"it has no output {_presents(name)[0]!r}")
        if not pasts and all(one.role is Role.CONSTANT for one in self.carried.values()):
            raise ValueError("it takes no cache")


def present_of(past: str, outputs: Collection[str]) -> str | None:
    spellings = _presents(past) if past.startswith(PAST) else []
    return next((name for name in spellings if name in outputs), None)


def _presents(past: str) -> list[str]:
    return [re.sub(r"^past(_key_values)?", PRESENT, past), past.replace(PAST, PRESENT, 1)]


def fixed_size(tensor: object, axis: int) -> int | None:
    shape = tensor.shape if isinstance(tensor, TensorType) else None
    size = shape[axis] if shape and len(shape) >= -axis else None
    return size if isinstance(size, int) else None


def _feed(place: int, port: Port) -> Feed:
    if port.name not in FEEDS or not isinstance(port.type, TensorType):
        raise ValueError(f"there is no value to give its input {port.name!r}")
    is_fixed = any((fixed_size(port.type, axis) or 1) > 1 for axis in (-2, -1))
    if is_fixed or len(port.type.shape or ()) > 2 + (port.name == POSITIONS):
        raise ValueError(f"{port.name!r} is {port.type}, which is not one sequence of any length")
    return Feed(place, FEEDS[port.name], port.type)


def _carried(role: Role, port: Port, present: TensorType | None) -> Carried:
    """The last free axis counts tokens, and one before it the sequences.

    Any other size that the file leaves open, as it may the heads', is that inferred of the present.
    """
    past = port.type
    if not isinstance(past, TensorType) or past.dtype is None:
        raise ValueError(f"{port.name!r} is {past}, not a tensor")
    declared = past.shape or ()
    inferred = present.shape if present and present.shape and role is not Role.CONSTANT else ()
    sizes = list(declared)
    if len(inferred) == len(declared):
        sizes = [old if isinstance(old, int) else new for old, new in zip(declared, inferred)]
    free = [axis for axis, size in enumerate(sizes) if not isinstance(size, int)]
    shape = [size if isinstance(size, int) else 1 for size in sizes]
    if role is Role.CONSTANT:
        return Carried(role, past.dtype, tuple(shape), 0, None)
    if role is Role.FIXED and sizes and free in ([], [0]):
        return Carried(role, past.dtype, tuple(shape), 0 if free else None, None)
    if not 0 < len(free) <= 2 or free[-1] < max(len(sizes) - 3, 1):
        raise ValueError(
            f"{port.name!r} is {past}, where only the batch and the length should be free"
        )
    shape[free[-1]] = 0
    return Carried(Role.GROWING, past.dtype, tuple(shape), free[0] if free[1:] else None, free[-1])


def _unsupported(engine: Engine, reason: str) -> UnsupportedError:
    optional = [name for name in FEEDS if name != IDS]
    return UnsupportedError(
        f"can't generate with {engine.origin.path or 'this model'}: {reason}. A decoder has the "
        f"inputs {IDS!r}, 'past_key_values.N.key' and 'past_key_values.N.value', perhaps with "
        f"{_listed(optional)}, and the outputs {LOGITS!r}, 'present.N.key' and 'present.N.value'. "
        f"This one has the inputs {_listed(port.name for port in engine.inputs)} and the outputs "
        f"{_listed(engine.output_names)}. Export the decoder with its cache; if it has an encoder, "
        "open their folder with pyonnx.Generator"
    )


def _listed(names: Iterable[str]) -> str:
    quoted = list(map(repr, names))
    more = f" and {len(quoted) - _MOST_LISTED} more" if len(quoted) > _MOST_LISTED else ""
    return ", ".join(quoted[:_MOST_LISTED]) + more or "(none)"
