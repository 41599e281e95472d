"""`pyonnx profile`: where a run's time goes."""

from __future__ import annotations

import argparse
import dataclasses

from pyonnx.cli.console import add_json_option, progress_bar, show
from pyonnx.cli.feeds import add_feed_options, feeding, files_read
from pyonnx.cli.options import (
    Commands,
    add_command,
    add_session_options,
    open_session,
)
from pyonnx.errors import InputError
from pyonnx.formats.files import replacing
from pyonnx.formats.overwriting import check_outputs
from pyonnx.runtime.machine import default_threads
from pyonnx.tools.page import profile_page
from pyonnx.tools.roofline import measure_machine
from pyonnx.tools.trace import step_spans, write_trace


def add_parser(commands: Commands) -> argparse.ArgumentParser:
    parser = add_command(
        commands,
        "profile",
        "show the time, kernel and speed of each step of a run",
        "model.onnx --shape input_ids=1x128",
        "model.onnx --input inputs.npz --threads 1",
        "model.onnx --optimize none",
        "model.onnx --html report.html --trace trace.json",
    )
    parser.add_argument("model", metavar="MODEL", help="an .onnx file")
    add_feed_options(parser)
    add_session_options(parser)
    parser.add_argument("--trace", metavar="FILE", help="also write a trace that Perfetto opens")
    parser.add_argument(
        "--html",
        metavar="FILE",
        help="also write a page with each step against the machine's limit",
    )
    add_json_option(parser)
    return parser


def run(args: argparse.Namespace) -> int:
    if args.html is not None and args.device != "cpu":
        raise InputError("--html sets steps against the CPU's limits; for a GPU, use --trace")
    check_outputs([args.trace, args.html], args.model, files_read(args), key=args.key)
    session = open_session(args)
    with feeding(args) as feeds, progress_bar("profiling"):
        profile = session.profile(feeds)
        if args.trace is not None:
            write_trace(step_spans(profile), args.trace)
        if args.html is not None:
            machine = measure_machine(args.threads or default_threads())
            with replacing(args.html) as file:
                file.write(profile_page(args.model, profile, machine).encode())
    data = {"seconds": profile.seconds, "steps": list(map(dataclasses.asdict, profile.steps))}
    show(args, data, str(profile))
    return 0
