"""`pyonnx encrypt`: a model and its external data as one encrypted file."""

from __future__ import annotations

import argparse

from pyonnx.cli.console import progress_bar
from pyonnx.cli.keys import add_key_options
from pyonnx.cli.options import Commands, add_command, check_outputs
from pyonnx.tools.encrypt import encrypt_file


def add_parser(commands: Commands) -> argparse.ArgumentParser:
    parser = add_command(
        commands,
        "encrypt",
        "encrypt a model, with its external data, under AES-256-GCM",
        "model.onnx model.enc --key-file model.key",
        "model.onnx model.enc --key-env MODEL_KEY",
    )
    parser.add_argument("model", metavar="IN", help="an .onnx file")
    parser.add_argument("output", metavar="OUT", help="where to write the encrypted file")
    add_key_options(parser, required=True)
    return parser


def run(args: argparse.Namespace) -> int:
    check_outputs([args.output], [args.model, args.key_file])
    with progress_bar("encrypting") as progress:
        encrypt_file(args.model, args.output, args.key, progress)
    return 0
