"""What commands print: results on stdout, and messages and progress on stderr."""

from __future__ import annotations

import argparse
import contextlib
import errno
import io
import itertools
import json
import math
import os
import sys
import threading
from collections.abc import Iterator
from typing import Any

from pyonnx.progress import Progress, ignore_progress
from pyonnx.text import printable

if sys.platform == "win32":
    from pyonnx.system import windows

_CLEAR_LINE = "\r\x1b[K"
_BAR_WIDTH = 24
_QUIET_SECONDS, _REDRAW_SECONDS = 0.5, 0.2


def prepare_streams() -> None:
    """On Windows, pipes and files would get an old code page, which lacks most characters."""
    if sys.platform == "win32" and "PYTHONIOENCODING" not in os.environ:
        for stream in (sys.stdin, sys.stdout, sys.stderr):
            if isinstance(stream, io.TextIOWrapper) and stream.encoding != "utf-8":
                stream.reconfigure(encoding="utf-8", errors=stream.errors)
    if isinstance(sys.stdout, io.TextIOWrapper):  # Its encoding may lack a character of a name.
        sys.stdout.reconfigure(errors="backslashreplace")


def is_closed_pipe(error: OSError) -> bool:
    """Windows calls a write to one an invalid argument."""
    return error.errno == errno.EPIPE or (sys.platform == "win32" and error.errno == errno.EINVAL)


def add_json_option(parser: argparse.ArgumentParser) -> None:
    """The option that `show` reads."""
    parser.add_argument("--json", action="store_true", help="print JSON instead of text")


def show(args: argparse.Namespace, data: Any, text: str) -> None:
    """A command's result, in the form that was asked for."""
    if args.json:
        print(json.dumps(_for_json(data), indent=2))
    else:
        print("\n".join(map(printable, text.split("\n"))))


def _for_json(data: Any) -> Any:
    """Named tuples become objects. What JSON has no number for, such as NaN, becomes a string."""
    if hasattr(data, "_asdict"):
        data = data._asdict()
    if isinstance(data, dict):
        return {key: _for_json(value) for key, value in data.items()}
    if isinstance(data, list | tuple):
        return list(map(_for_json, data))
    is_number = isinstance(data, int) or (isinstance(data, float) and math.isfinite(data))
    return data if data is None or is_number else str(data)


def report(severity: str, message: object) -> None:
    line = printable(" ".join(str(message).split()))
    print(f"{_CLEAR_LINE if _is_terminal() else ''}pyonnx: {severity}: {line}", file=sys.stderr)


@contextlib.contextmanager
def progress_bar(label: str) -> Iterator[Progress]:
    """A bar that a terminal shows once the work has taken a while, and that leaves no trace.

    Until it is told how much is done, the bar only shows that the work goes on.
    """
    if not _is_terminal():
        yield ignore_progress
        return
    bar = _Bar(label)
    bar.start()
    try:
        yield bar.advance
    finally:
        bar.finished.set()
        bar.join()


def _is_terminal() -> bool:
    is_terminal = sys.stderr.isatty() and os.environ.get("TERM") != "dumb"
    if sys.platform == "win32":
        return is_terminal and windows.obey_escapes(sys.stderr)
    return is_terminal


class _Bar(threading.Thread):
    def __init__(self, label: str) -> None:
        super().__init__(daemon=True)
        self.finished = threading.Event()
        self._label = label
        self._share: float | None = None

    def advance(self, done: float, total: float) -> None:
        self._share = min(done / total, 1.0)

    def run(self) -> None:
        if self.finished.wait(_QUIET_SECONDS):
            return
        for tick in itertools.count():
            print(f"{_CLEAR_LINE}{self._label} {self._draw(tick)}", end="", file=sys.stderr)
            if self.finished.wait(_REDRAW_SECONDS):
                break
        print(_CLEAR_LINE, end="", file=sys.stderr)

    def _draw(self, tick: int) -> str:
        if self._share is None:
            return f"[{' ' * (tick % (_BAR_WIDTH - 2)) + '###':{_BAR_WIDTH}}]"
        return f"[{'#' * round(self._share * _BAR_WIDTH):{_BAR_WIDTH}}] {self._share:.0%}"
