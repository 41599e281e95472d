"""A diagram in Graphviz's language."""

from __future__ import annotations

from pyonnx.tools.drawing.diagram import Box

# In a quoted label, Graphviz expands both backslash sequences and HTML entities.
_ESCAPES = str.maketrans({"\\": "\\\\", '"': '\\"', "&": "&amp;"})


def to_dot(boxes: list[Box]) -> str:
    statements = ['node [shape=box, style="rounded,filled", fontname=monospace, fontsize=10]']
    for index, box in enumerate(boxes):
        label = "\\n".join(line.translate(_ESCAPES) for line in box.lines)
        statements.append(f'n{index} [label="{label}", fillcolor="{box.colour}"]')
        statements += (f"n{source} -> n{index}" for source in box.sources)
    return "digraph model {\n" + "".join(f"  {statement};\n" for statement in statements) + "}\n"
