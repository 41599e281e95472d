"""`pyonnx verify`: whether optimisation changes a model's answer, and which part does."""

from __future__ import annotations

import argparse

from pyonnx.cli.feeds import add_feed_options, load_feeds
from pyonnx.cli.options import Commands, add_command
from pyonnx.tools.verify import TOLERANCE, verify


def add_parser(commands: Commands) -> argparse.ArgumentParser:
    parser = add_command(
        commands,
        "verify",
        "compare the optimised and the plain graph, and name what changes a result",
        "model.onnx --shape input_ids=1x128",
        "model.onnx --input inputs.npz --tolerance 1e-4",
    )
    parser.add_argument("model", metavar="MODEL", help="an .onnx file")
    add_feed_options(parser)
    parser.add_argument(
        "--tolerance",
        type=float,
        default=TOLERANCE,
        metavar="X",
        help=f"the error allowed, as a share of an output's largest element (default: {TOLERANCE})",
    )
    return parser


def run(args: argparse.Namespace) -> int:
    culprits = verify(args.model, load_feeds(args), args.tolerance)
    if not culprits:
        print(f"The optimised and the plain graph agree, within {args.tolerance:g}.")
        return 0
    for name, is_pass, difference in culprits:
        print(f"The {'pass' if is_pass else 'kernel'} {name} changes a result: {difference}.")
    names = [culprit.name for culprit in culprits]
    print(f"They agree with disable={names!r}, or --disable {','.join(names)}")
    return 1
