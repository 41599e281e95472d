"""`pyonnx optimize`: a smaller file that any engine can run."""

from __future__ import annotations

import argparse
from collections import Counter

from pyonnx import formats
from pyonnx.cli.options import Commands, add_command, add_shape_option
from pyonnx.ir import Model
from pyonnx.passes.report import Report
from pyonnx.tools.optimize import optimize_in_place


def add_parser(commands: Commands) -> argparse.ArgumentParser:
    parser = add_command(
        commands,
        "optimize",
        "simplify and fuse a model, and write it as standard ONNX",
        "model.onnx small.onnx",
        "model.onnx small.onnx --shape image=1x3x224x224",
        "model.onnx --explain",
    )
    parser.add_argument("model", metavar="IN", help="an .onnx file")
    parser.add_argument(
        "output", metavar="OUT", nargs="?", help="where to write; without it, only report"
    )
    add_shape_option(parser, "fix an input's shape; the result accepts no other")
    parser.add_argument(
        "--explain", action="store_true", help="list what fused, and why near matches didn't"
    )
    return parser


def run(args: argparse.Namespace) -> int:
    model = formats.read_model(args.model)
    before = _count_operators(model)
    report = Report()
    optimize_in_place(model, dict(args.shape), report)
    if args.output is not None:
        formats.save(model, args.output)
    print(_table(before, _count_operators(model)))
    if args.explain:
        print(f"\n{report}")
    return 0


def _count_operators(model: Model) -> Counter[str]:
    return Counter(node.op for graph in model.graph.walk() for node in graph.nodes)


def _table(before: Counter[str], after: Counter[str]) -> str:
    rows = [
        ("operator", "before", "after"),
        *((op, before[op], after[op]) for op in sorted(before | after)),
        ("total", before.total(), after.total()),
    ]
    width = max(len(row[0]) for row in rows)
    return "\n".join(f"{op:{width}}  {old:>7}  {new:>7}" for op, old, new in rows)
