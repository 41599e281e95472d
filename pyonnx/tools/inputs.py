"""Narrowing the shapes that a model's inputs may have."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from numbers import Integral
from typing import TypeAlias

from pyonnx.errors import InputError
from pyonnx.ir import Dim, Model, Port, TensorType
from pyonnx.ir.symbolic import symbol, unknown

InputShapes: TypeAlias = Mapping[str, Sequence[int | str | None]]


def narrow_inputs(model: Model, shapes: InputShapes) -> None:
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
        model.inputs[positions[name]] = Port(name, _narrowed(port.type, shape, symbol), port.doc)
        value.type = _narrowed(value.tensor, shape, unknown)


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
    return int(entry) >= 0 if isinstance(entry, Integral) else isinstance(entry, str | None)


def _narrowed(
    kind: TensorType, shape: Sequence[int | str | None], named: Callable[[str], Dim]
) -> TensorType:
    def narrowed(old: Dim, new: int | str | None) -> Dim:
        if new is None or isinstance(old, int):
            return old
        return named(new) if isinstance(new, str) else int(new)

    declared = kind.with_rank(len(shape)) if kind.shape is None else kind
    return kind.with_shape(*map(narrowed, declared.dims, shape))
