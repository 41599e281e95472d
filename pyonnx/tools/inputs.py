"""Constraining the shapes that a model's inputs may have."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from numbers import Integral
from typing import TypeAlias

from pyonnx.errors import InputError
from pyonnx.ir import Dim, Model, Port, TensorType
from pyonnx.ir.symbolic import symbol, unknown

Shape: TypeAlias = tuple[int, ...]
InputShapes: TypeAlias = Mapping[str, Sequence[int | str | None]]


def constrain_inputs(model: Model, shapes: InputShapes) -> None:
    """Declare these shapes. An entry is a size, a name for one, or None to keep what is there."""
    if not isinstance(shapes, Mapping):
        raise InputError(f"input_shapes must map names to shapes, not be a {type(shapes).__name__}")
    positions = {port.name: i for i, port in enumerate(model.inputs)}
    for name, shape in shapes.items():
        if name not in positions:
            known = ", ".join(map(repr, positions)) or "none"
            raise InputError(f"the model has no input {name!r}; it takes {known}")
        port, value = model.inputs[positions[name]], model.graph.inputs[positions[name]]
        _check_shape(port, shape)
        if name in model.defaults:
            _check_shape(Port(name, TensorType.of(model.defaults[name])), shape)
        assert isinstance(port.type, TensorType)
        model.inputs[positions[name]] = Port(name, _constrained(port.type, shape, symbol), port.doc)
        value.type = _constrained(value.tensor, shape, unknown)


def type_inputs(model: Model, shapes: InputShapes) -> None:
    """Constrain the inputs for show, taking dimensions that share a name to be equal."""
    declared = [port.type for port in model.inputs]
    constrain_inputs(model, shapes)
    given: dict[Dim, Dim] = {}
    for old, port in zip(declared, model.inputs):
        if isinstance(old, TensorType) and isinstance(port.type, TensorType):
            given |= {a: b for a, b in zip(old.shape or (), port.type.shape or ()) if a != b}
    for port, value in zip(model.inputs, model.graph.inputs):
        kind = port.type
        if isinstance(kind, TensorType) and kind.shape is not None:
            entries = zip(kind.shape, shapes.get(port.name, [None] * kind.rank))
            sizes = (given.get(size, size) if entry is None else size for size, entry in entries)
            value.type = kind.with_shape(*sizes)


def complete_shapes(ports: Sequence[Port], given: Mapping[str, Shape]) -> dict[str, Shape]:
    """A shape for each tensor of known rank. A free size follows those given, or else is 1."""
    sizes = _named_sizes(ports, given)
    return {
        port.name: tuple(_size(dim, sizes) for dim in port.type.shape)
        for port in ports
        if isinstance(port.type, TensorType) and port.type.shape is not None
    } | dict(given)


def _named_sizes(ports: Iterable[Port], shapes: Mapping[str, Shape]) -> dict[str, int]:
    """What the shapes that the user gave say about dimensions that other inputs may share."""
    sizes = {}
    for port in ports:
        if port.name in shapes and isinstance(port.type, TensorType):
            for dim, size in zip(port.type.shape or (), shapes[port.name]):
                if not isinstance(dim, int) and str(dim) != "?":
                    sizes[str(dim)] = size
    return sizes


def _size(dim: Dim, sizes: Mapping[str, int]) -> int:
    """Exporters name the length of a decoder's mask as a sum: "past + sequence"."""
    if isinstance(dim, int):
        return dim
    terms = [term.strip() for term in str(dim).split("+")]
    total = sum(int(term) if term.isdecimal() else sizes.get(term, 1) for term in terms)
    return sizes.get(str(dim), total)


def _check_shape(port: Port, shape: Sequence[int | str | None]) -> None:
    if not isinstance(port.type, TensorType):
        raise InputError(f"input {port.name!r} is not a tensor, so it has no shape")
    if not isinstance(shape, list | tuple) or not all(map(_is_entry, shape)):
        raise InputError(
            f"the shape for input {port.name!r} must be a list of sizes, names and Nones, "
            f"not {shape!r}"
        )
    declared = port.type.shape
    if declared is None:
        return
    fixed = [(a, b) for a, b in zip(declared, shape) if isinstance(a, int)]
    if len(declared) != len(shape) or any(isinstance(b, Integral) and a != b for a, b in fixed):
        raise InputError(f"input {port.name!r} is {port.type}, so it can't be {list(shape)}")


def _is_entry(entry: object) -> bool:
    return 0 <= int(entry) < 2**63 if isinstance(entry, Integral) else isinstance(entry, str | None)


def _constrained(
    kind: TensorType, shape: Sequence[int | str | None], named: Callable[[str], Dim]
) -> TensorType:
    def constrained(old: Dim, new: int | str | None) -> Dim:
        if new is None or isinstance(old, int):
            return old
        return named(new) if isinstance(new, str) else int(new)

    declared = kind.with_rank(len(shape)) if kind.shape is None else kind
    return kind.with_shape(*map(constrained, declared.dims, shape))
