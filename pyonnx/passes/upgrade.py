"""Bringing every node to the newest form of its operator, so that later passes see only one.

This is also where nodes are checked against their operators: what passes here can be called.
"""

from __future__ import annotations

import contextlib
import warnings
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any

from pyonnx.errors import MISFITS, ModelError, UnsupportedError
from pyonnx.ir import Graph, Model, Node, Value
from pyonnx.ops.core.custom import CUSTOM, CustomCall, CustomOperator
from pyonnx.ops.core.registry import FUSED, NEWEST_OPSETS, OPERATORS, Form

NEWEST_IR_VERSION = 14
_ONE_CPU_DOMAIN = "com.microsoft.nchwc"
_OBSOLETE_ATTRIBUTES = {"consumed_inputs"}  # A hint about memory, with no bearing on results.


def upgrade(model: Model, keep: Collection[str] = ()) -> None:
    """Rewrite older and composite operators, and give every attribute its default.

    Composite operators of the domains in `keep` are left whole, so the model can't be run.
    """
    used = {(node.op, node.opset) for node in model.graph.all_nodes() if not _is_bound(node)}
    _refuse_unsupported(used)
    _warn_if_newer(model, used)
    graphs = list(model.graph.walk())
    for graph in reversed(graphs):  # Subgraphs first, as an expansion may move or copy them.
        _upgrade_graph(graph, keep)


def bind_custom_operators(graph: Graph, operators: Mapping[str, CustomOperator[..., Any]]) -> None:
    """Call it before `upgrade`, so that it meets just the nodes that the file has."""
    for node in graph.all_nodes() if operators else ():
        if (declared := operators.get(node.op)) is not None:
            form = Form(declared.function)
            with _blaming(node):
                if node.subgraphs:
                    raise NotImplementedError("a custom operator can't take a subgraph")
                _fit_inputs(node, form)
                _fit_attributes(node, form)
            rule = Form(declared.rule) if declared.rule else None
            node.attrs = {"call": CustomCall(node.op, form, rule, node.attrs)}
            node.op, node.opset = CUSTOM, None


def _is_bound(node: Node) -> bool:
    return node.op == CUSTOM and isinstance(node.attrs.get("call"), CustomCall)


def _refuse_unsupported(used: Iterable[tuple[str, int | None]]) -> None:
    missing = []
    for op, opset in used:
        domain, _, op_type = op.rpartition(".")
        origin = _spell_opset(domain, opset)
        if domain == _ONE_CPU_DOMAIN:
            raise UnsupportedError(
                f"the model has operators of {domain}, which onnxruntime writes for one kind of "
                "CPU when it saves a model at ORT_ENABLE_ALL; use the original file"
            )
        if op not in OPERATORS or domain == FUSED:  # Ours trust the passes that make them.
            missing.append(f"{op_type or 'one without a name'} ({origin})")
        elif opset is not None and opset < OPERATORS[op].since:
            missing.append(f"{op_type} ({origin}; supported from opset {OPERATORS[op].since})")
    if missing:
        raise UnsupportedError(
            f"the model needs operators that pyonnx lacks: {', '.join(sorted(missing))}"
        )


def _warn_if_newer(model: Model, used: Iterable[tuple[str, int | None]]) -> None:
    newer = sorted({_spell_opset(op.rpartition(".")[0], v) for op, v in used if _is_newer(op, v)})
    if model.ir_version > NEWEST_IR_VERSION:
        newer.append(f"IR version {model.ir_version}")
    if newer:
        warnings.warn(
            f"the model uses {' and '.join(newer)}, newer than pyonnx knows; "
            "it will run with the newest meanings that pyonnx has",
            stacklevel=4,
        )


def _spell_opset(domain: str, opset: int | None) -> str:
    return (domain or "ai.onnx") + ("" if opset is None else f" opset {opset}")


def _is_newer(op: str, opset: int | None) -> bool:
    return opset is not None and opset > NEWEST_OPSETS.get(op.rpartition(".")[0], opset)


def _upgrade_graph(graph: Graph, keep: Collection[str]) -> None:
    expanded = False
    for node in graph.nodes:
        operator = OPERATORS[node.op]
        if operator.composite and node.domain in keep:
            continue
        expansion = operator.expansion(node.opset)
        form = expansion or operator.form
        with _blaming(node):
            _fit_inputs(node, form)
            _fit_attributes(node, form)
            form.check_outputs(len(node.outputs))
            if expansion is not None:
                _expand(node, expansion)
                expanded = True
        node.opset = None
    if expanded:
        graph.tidy()


@contextlib.contextmanager
def _blaming(node: Node) -> Iterator[None]:
    try:
        yield
    except NotImplementedError as error:
        raise UnsupportedError(f"{node.describe()} is not supported: {error}") from error
    except MISFITS as error:
        raise ModelError(f"{node.describe()} is invalid: {error}") from error


def _fit_inputs(node: Node, form: Form) -> None:
    """Check the inputs against the signature, and drop omitted ones from the end."""
    too_many = form.max_inputs is not None and len(node.inputs) > form.max_inputs
    if len(node.inputs) >= form.min_inputs and not too_many and None not in node.inputs:
        return
    if node.subgraphs:  # Control flow is variadic, and its last inputs feed captures.
        return
    inputs = list(node.inputs)
    while len(inputs) > form.min_inputs and inputs[-1] is None:
        inputs.pop()
    if form.max_inputs is not None and len(inputs) > form.max_inputs:
        raise ValueError(f"it has {len(inputs)} inputs, but takes at most {form.max_inputs}")
    inputs += [None] * (form.min_inputs - len(inputs))
    for index, value in enumerate(inputs):
        if value is None and form.requires_input(index):
            name = f" ({form.input_names[index]})" if index < len(form.input_names) else ""
            raise ValueError(f"its input {index}{name} is required")
    node.set_inputs(inputs)


def _fit_attributes(node: Node, form: Form) -> None:
    """Check the attributes against the signature, and add the defaults."""
    attrs = node.attrs
    if not attrs and not form.attributes:
        return
    if not form.takes_any_attribute and not form.attributes.issuperset(attrs):
        for name in attrs.keys() - form.attributes:
            harmless = name in _OBSOLETE_ATTRIBUTES or name.startswith("_")
            if not harmless and not _is_newer(node.op, node.opset):
                known = ", ".join(sorted(form.attributes)) or "none"
                raise ValueError(
                    f"it has an unknown attribute {name!r}; the operator's are: {known}"
                )
            del attrs[name]
    for name, attr in attrs.items():
        if attr is not None:
            _check_type(name, attr, *form.attribute_type(name))
    for name, default in form.defaults.items():  # Added last: the order of subgraphs matters.
        attrs.setdefault(name, default)
    if missing := form.attributes.difference(attrs):
        raise ValueError(f"its attribute {min(missing)!r} is required")


def _check_type(name: str, attr: Any, kind: type, is_list: bool) -> None:
    allowed = (float, int) if kind is float else kind
    if is_list:  # All the items of an attribute have one type.
        fits = isinstance(attr, tuple) and (not attr or isinstance(attr[0], allowed))
    else:
        fits = isinstance(attr, allowed)
    if not fits:
        expected = "list of " * is_list + kind.__name__
        raise ValueError(f"its attribute {name!r} must be of type {expected}, not {attr!r:.40}")


def _expand(node: Node, expansion: Form) -> None:
    inputs = node.inputs  # Replacing the node's outputs takes these from it.
    results = expansion.apply(inputs, node.attrs, len(node.outputs))
    for made in _new_nodes(node, results):
        made.name = node.title  # Errors and profiles speak of the file's node.
        if expansion.max_inputs is None:  # It has passed them on unseen.
            _fit_inputs(made, OPERATORS[made.op].form)
        if expansion.takes_any_attribute:
            _fit_attributes(made, OPERATORS[made.op].form)
    for index, (old, new) in enumerate(zip(node.outputs, results)):
        if new is not None:
            if new not in inputs:
                new.name = old.name
            old.replace_with(new)
        elif old.readers:
            raise ValueError(f"its output {index} is read, but the operator doesn't give it here")


def _new_nodes(old: Node, results: Iterable[Value | None]) -> Iterator[Node]:
    seen: set[Value | None] = {None, *old.inputs}
    pending = list(results)
    while pending:
        value = pending.pop()
        if value not in seen and value is not None and value.producer is not None:
            seen.update(value.producer.outputs)
            pending += value.producer.inputs
            yield value.producer
