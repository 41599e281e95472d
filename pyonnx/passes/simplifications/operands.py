"""Looking at a node's inputs."""

from __future__ import annotations

from typing import Any

from pyonnx.ir import Node, Unknown, Value


def operand(node: Node, index: int = 0) -> Value:
    """An input that the operator requires."""
    value = node.input(index)
    if value is None:
        raise Unknown
    return value


def numbers(node: Node, index: int, default: Any = None) -> list[Any]:
    """The elements of an input, or `default` if it is omitted. Raises `Unknown`."""
    if node.input(index) is None and default is not None:
        return list(default)
    return operand(node, index).tensor.numbers()


def producer(value: Value, *ops: str) -> Node:
    """The node that makes `value`. Raises `Unknown` unless it's one of these operators."""
    if value.producer is None or value.producer.op not in ops:
        raise Unknown
    return value.producer
