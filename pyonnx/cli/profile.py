"""`pyonnx profile`: where a run's time goes."""

from __future__ import annotations

import argparse

from pyonnx.cli.feeds import add_feed_options, load_feeds
from pyonnx.cli.options import Commands, add_command, add_session_options, open_session


def add_parser(commands: Commands) -> argparse.ArgumentParser:
    parser = add_command(
        commands,
        "profile",
        "show the time, kernel and speed of each step of a run",
        "model.onnx --shape input_ids=1x128",
        "model.onnx --input inputs.npz --threads 1",
        "model.onnx --optimize none",
    )
    parser.add_argument("model", metavar="MODEL", help="an .onnx file")
    add_feed_options(parser)
    add_session_options(parser)
    return parser


def run(args: argparse.Namespace) -> int:
    print(open_session(args).profile(load_feeds(args)))
    return 0
