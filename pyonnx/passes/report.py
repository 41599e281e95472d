"""What the fusions did and what they refused, for `pyonnx optimize --explain`."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

from pyonnx.ir import Node


class Report:
    """Pass one to `run_pipeline`, then print it."""

    def __init__(self) -> None:
        self.fused: dict[str, list[str]] = defaultdict(list)  # The nodes that each rule rewrote.
        self._refusals: dict[tuple[str, Node], str] = {}

    def fuse(self, rule: str, root: Node) -> None:
        self.fused[rule].append(root.describe())

    def refuse(self, rule: str, root: Node, reason: str) -> None:
        self._refusals.setdefault((rule, root), reason)

    @property
    def refused(self) -> list[tuple[str, str, str]]:
        """The rule, node and reason of each near match that no later rewrite removed."""
        return [
            (rule, root.describe(), reason)
            for (rule, root), reason in self._refusals.items()
            if root.is_read()
        ]

    def __str__(self) -> str:
        near: dict[tuple[str, str], list[str]] = defaultdict(list)
        for rule, node, reason in self.refused:
            near[rule, reason].append(node)
        lines = ["Fused:" if self.fused else "Nothing was fused."]
        lines += [
            f"  {len(nodes):4} {rule}, at {_some(nodes)}" for rule, nodes in self.fused.items()
        ]
        lines.append("Refused:" if near else "No near match was refused.")
        for (rule, reason), nodes in near.items():
            lines += [f"  {len(nodes):4} {rule}: {reason}", f"       at {_some(nodes)}"]
        return "\n".join(lines)


def _some(nodes: Sequence[str]) -> str:
    return nodes[0] + (f" and {len(nodes) - 1} more" if len(nodes) > 1 else "")
