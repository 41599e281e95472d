"""`pyonnx keygen`: a new key for encrypted models."""

from __future__ import annotations

import argparse

from pyonnx.cli.options import Commands, add_command
from pyonnx.formats.keys import write_new_key


def add_parser(commands: Commands) -> argparse.ArgumentParser:
    parser = add_command(commands, "keygen", "write a random key for `encrypt`", "model.key")
    parser.add_argument("output", metavar="FILE", help="a new file, which only you can read")
    return parser


def run(args: argparse.Namespace) -> int:
    write_new_key(args.output)
    return 0
