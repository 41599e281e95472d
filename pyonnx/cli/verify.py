"""`pyonnx verify`: whether optimisation changes a model's answer, and which part does."""

from __future__ import annotations

import argparse
from collections.abc import Sequence
from typing import Any

from pyonnx.cli.console import add_json_option, progress_bar, show
from pyonnx.cli.feeds import add_feed_options, feeding
from pyonnx.cli.keys import add_key_options
from pyonnx.cli.options import Commands, add_command, add_device_option, add_precision_options
from pyonnx.errors import InputError
from pyonnx.text import table
from pyonnx.tools.losses import COSINE_FLOORS, Losses, measure_losses
from pyonnx.tools.verify import TOLERANCE, Culprit, verify


def add_parser(commands: Commands) -> argparse.ArgumentParser:
    parser = add_command(
        commands,
        "verify",
        "compare the optimised and the plain graph, and name what changes a result",
        "model.onnx --shape input_ids=1x128",
        "model.onnx --input inputs.npz --tolerance 1e-4",
        "model.onnx --input inputs.npz --precision fp16",
    )
    parser.add_argument("model", metavar="MODEL", help="an .onnx file")
    add_feed_options(parser)
    parser.add_argument(
        "--tolerance",
        type=float,
        metavar="X",
        help=f"the error allowed, as a share of an output's largest element (default: {TOLERANCE})",
    )
    add_precision_options(parser, "report instead what this precision loses, and where")
    add_device_option(parser, "where the optimised graph runs, as the plain one is on the CPU")
    add_key_options(parser)
    add_json_option(parser)
    return parser


def run(args: argparse.Namespace) -> int:
    compare = _compare_graphs if args.precision == "fp32" else _compare_precisions
    if args.precision != "fp32" and args.device != "cpu":
        raise InputError("what a precision loses is measured on the CPU; leave --device out")
    if args.precision != "fp32" and args.tolerance is not None:
        raise InputError("a precision is judged by its outputs' cosines; leave --tolerance out")
    with feeding(args) as feeds:
        return compare(args, feeds)


def _compare_graphs(args: argparse.Namespace, feeds: dict[str, Any]) -> int:
    tolerance = TOLERANCE if args.tolerance is None else args.tolerance
    with progress_bar("comparing"):
        culprits = verify(args.model, feeds, tolerance, args.key, args.device)
    data = {"agree": not culprits, "tolerance": tolerance, "culprits": culprits}
    show(args, data, _text(culprits, tolerance))
    return 1 if culprits else 0


def _compare_precisions(args: argparse.Namespace, feeds: dict[str, Any]) -> int:
    with progress_bar("comparing"):
        losses = measure_losses(args.model, feeds, args.precision, args.keep_float32, args.key)
    floor = COSINE_FLOORS[args.precision]
    agree = all(output.cosine >= floor for output in losses.outputs)
    verdict = (
        f"Every output has a cosine of {floor} or more with float32's."
        if agree
        else f"An output's cosine is below {floor}; try --keep-float32 on the nodes that lose most."
    )
    data = {"agree": agree, "precision": args.precision, "floor": floor, **losses._asdict()}
    show(args, data, "\n\n".join([*_tables(losses), verdict]))
    return 0 if agree else 1


def _tables(losses: Losses) -> list[str]:
    outputs = [(name, f"{cosine:.6f}", f"{error:.2e}") for name, cosine, error in losses.outputs]
    nodes = [(name, op, f"{added:.2e}", f"{total:.2e}") for name, op, added, total in losses.nodes]
    overflows = [
        (name, op, f"{peak:.3g}", "stays finite in float32" if contained else "becomes Inf or NaN")
        for name, op, peak, contained in losses.overflows
    ]
    sections: list[tuple[tuple[str, ...], Sequence[Sequence[str]], tuple[int, ...]]] = [
        (("output", "cosine", "largest error / peak"), outputs, (1, 2)),
        (("nodes that lose most", "operator", "added error", "total error"), nodes, (2, 3)),
        (("nodes that overflow", "operator", "peak", "result"), overflows, (2,)),
    ]
    return [table([header, *rows], right=right) for header, rows, right in sections if rows]


def _text(culprits: list[Culprit], tolerance: float) -> str:
    if not culprits:
        return f"The optimised and the plain graph agree, within {tolerance:g}."
    lines = [
        f"The {'pass' if is_pass else 'kernel'} {name} changes a result: {difference}."
        for name, is_pass, difference in culprits
    ]
    names = [culprit.name for culprit in culprits]
    lines.append(f"They agree with disable={names!r}, or --disable {','.join(names)}")
    return "\n".join(lines)
