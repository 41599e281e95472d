"""A model's own functions, which are inlined as it is read."""

from __future__ import annotations

from collections.abc import Iterable

from pyonnx.errors import ModelError, UnsupportedError
from pyonnx.formats.messages import domain_of
from pyonnx.formats.wire import Message

MAX_NESTING = 64  # Of subgraphs and function calls together. Passes recurse this deep.
MAX_INLINED_NODES = 2_000_000


def check_nesting(depth: int) -> None:
    if depth > MAX_NESTING:
        raise too_deep()


def too_deep() -> UnsupportedError:
    return UnsupportedError(f"subgraphs or functions are nested more than {MAX_NESTING} deep")


class Functions:
    """Finds the function that a node calls, and refuses calls that would never finish inlining."""

    def __init__(self, functions: Iterable[Message]) -> None:
        self._by_key = {_key(function, "name"): function for function in functions}
        self._sizes: dict[tuple[str, str, str], int | None] = {}  # None while it is being counted.

    def __bool__(self) -> bool:
        return bool(self._by_key)

    def called_by(self, node: Message) -> Message | None:
        return self._by_key.get(_key(node, "op_type"))

    def check(self, graph: Message) -> None:
        """A few lines of nested calls can stand for billions of nodes, so count before inlining."""
        if self and self._count(graph, 0) - len(graph.get("node", ())) > MAX_INLINED_NODES:
            raise UnsupportedError(f"functions expand to more than {MAX_INLINED_NODES:,} nodes")

    def _count(self, body: Message, depth: int) -> int:
        """An upper bound: any node of a function might use each graph that is passed to it."""
        check_nesting(depth)
        return sum(
            self._count_call(node, depth) * self._count_graphs(node.get("attribute", ()), depth)
            for node in body.get("node", ())
        )

    def _count_graphs(self, attributes: Iterable[Message], depth: int) -> int:
        return 1 + sum(1 + self._count(a["g"], depth + 1) for a in attributes if "g" in a)

    def _count_call(self, node: Message, depth: int) -> int:
        key = _key(node, "op_type")
        if key not in self._by_key:
            return 1
        if key not in self._sizes:
            function, self._sizes[key] = self._by_key[key], None
            defaults = self._count_graphs(function.get("attribute_proto", ()), depth)
            self._sizes[key] = 1 + self._count(function, depth + 1) * defaults
        size = self._sizes[key]
        if size is None:
            raise ModelError(f"function {node.get('op_type')!r} is recursive, which ONNX forbids")
        return size


def _key(message: Message, name_field: str) -> tuple[str, str, str]:
    return domain_of(message), message.get(name_field, ""), message.get("overload", "")
