"""`pyonnx verify`: whether optimisation changes a model's answer, and which part does."""

from __future__ import annotations

import argparse

from pyonnx.cli.console import add_json_option, progress_bar, show
from pyonnx.cli.feeds import add_feed_options, load_feeds
from pyonnx.cli.keys import add_key_options
from pyonnx.cli.options import Commands, add_command
from pyonnx.tools.verify import TOLERANCE, Culprit, verify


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
    add_key_options(parser)
    add_json_option(parser)
    return parser


def run(args: argparse.Namespace) -> int:
    feeds = load_feeds(args)
    with progress_bar("comparing"):
        culprits = verify(args.model, feeds, args.tolerance, args.key)
    data = {"agree": not culprits, "tolerance": args.tolerance, "culprits": culprits}
    show(args, data, _text(culprits, args.tolerance))
    return 1 if culprits else 0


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
