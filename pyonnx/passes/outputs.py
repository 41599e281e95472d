"""Changing what a model takes and gives."""

from __future__ import annotations

from collections.abc import Sequence

from pyonnx.errors import InputError
from pyonnx.ir import Model, Port, TensorType, constant


def select_outputs(model: Model, names: Sequence[str]) -> None:
    """Make these values of the main graph the outputs, and drop all that they don't need.

    Call it before any rewriting, while values still have the names that the file gave them.
    """
    graph = model.graph
    if isinstance(names, str) or not names:
        raise InputError(f"outputs must be a list of one or more value names, not {names!r}")
    values = {value.name: value for value in graph.values() if value.name}
    values |= {port.name: value for port, value in zip(model.outputs, graph.outputs)}
    for name in names:
        if name not in values:
            raise InputError(_no_such_value(name, list(values)))
    ports = {port.name: port for port in (*model.inputs, *model.outputs)}
    model.outputs = [ports.get(name, Port(name, TensorType())) for name in names]
    graph.result.set_inputs(values[name] for name in names)
    graph.tidy()
    _keep_inputs(model, [bool(value.readers) for value in graph.inputs])


def freeze_defaults(model: Model) -> None:
    """Turn each input that has a default into a constant, so that it can no longer be fed."""
    for port, value in zip(model.inputs, model.graph.inputs):
        if port.name in model.defaults:
            value.replace_with(constant(model.defaults[port.name], port.name))
    _keep_inputs(model, [port.name not in model.defaults for port in model.inputs])


def _keep_inputs(model: Model, kept: Sequence[bool]) -> None:
    model.graph.inputs = [value for value, keep in zip(model.graph.inputs, kept) if keep]
    model.inputs = [port for port, keep in zip(model.inputs, kept) if keep]
    names = {port.name for port in model.inputs}
    model.defaults = {name: x for name, x in model.defaults.items() if name in names}


def _no_such_value(name: str, known: Sequence[str]) -> str:
    import difflib

    near = difflib.get_close_matches(str(name), known, cutoff=0.5)
    hint = f"; did you mean {' or '.join(map(repr, near))}?" if near else ""
    return f"the main graph has no value named {name!r}{hint}"
