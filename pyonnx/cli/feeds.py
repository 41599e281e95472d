"""A model's inputs on the command line: read from NumPy files, or else made up."""

from __future__ import annotations

import argparse
import os
import sys
import zipfile
from collections.abc import Iterable, Sequence

import numpy as np

from pyonnx.cli.options import add_shape_option
from pyonnx.errors import FileError, InputError, OutOfMemoryError
from pyonnx.formats import read_model
from pyonnx.ir import Array, DType, OptionalType, Port, TensorType, dtypes
from pyonnx.tools.inputs import Shape, complete_shapes
from pyonnx.tools.text import printable

_SMALL_VOCABULARY = 100
_WORDS = ("the", "quick", "brown", "fox")


def add_feed_options(parser: argparse.ArgumentParser) -> None:
    """The options that `load_feeds` reads, besides `args.model` and `args.key`."""
    parser.add_argument(
        "-i",
        "--input",
        action="append",
        default=[],
        metavar="[NAME=]FILE",
        help="a .npy file for one input, or a .npz file of named ones; the rest are random",
    )
    add_shape_option(parser, "the shape of a random input (default: 1 for each free dimension)")
    parser.add_argument(
        "--seed", type=int, default=0, metavar="N", help="for random inputs (default: 0)"
    )


def load_feeds(args: argparse.Namespace) -> dict[str, Array]:
    """A value for every input that needs one. Says on stderr which of them are random."""
    model, shapes = read_model(args.model, key=args.key), dict(args.shape)
    required = [
        port
        for port in model.inputs
        if port.name not in model.defaults and not isinstance(port.type, OptionalType)
    ]
    names = [port.name for port in model.inputs]
    feeds: dict[str, Array] = {}
    for argument in args.input:
        feeds |= _read_argument(argument, required)
    for name in (*feeds, *shapes):
        if name not in names:
            raise InputError(f"the model has no input {name!r}; it takes {_listed(required)}")
        if name in feeds and name in shapes:
            raise InputError(f"input {name!r} has both a file and a --shape; give only one")

    complete = complete_shapes(model.inputs, shapes | {name: x.shape for name, x in feeds.items()})
    random = np.random.default_rng(abs(args.seed))
    for port in model.inputs:
        if port.name in shapes or (port in required and port.name not in feeds):
            array = feeds[port.name] = _make_up(port, complete.get(port.name), random)
            print(f"made up {printable(port.name)}: {TensorType.of(array)}", file=sys.stderr)
    return feeds


def _listed(ports: Iterable[Port]) -> str:
    return ", ".join(repr(port.name) for port in ports) or "none"


def _read_argument(argument: str, required: Sequence[Port]) -> dict[str, Array]:
    name, _, path = argument.partition("=")
    if not path or os.path.exists(argument):
        name, path = "", argument
    contents = _read_arrays(path)
    if isinstance(contents, dict):
        if name and name not in contents:
            raise InputError(f"{path} has no array {name!r}, only {', '.join(map(repr, contents))}")
        return {name: contents[name]} if name else contents
    if not name and len(required) != 1:
        raise InputError(f"write --input NAME={path}, as the model takes {_listed(required)}")
    return {name or required[0].name: contents}


def _read_arrays(path: str) -> Array | dict[str, Array]:
    try:
        with open(path, "rb") as file:
            contents = np.load(file)
            return contents if isinstance(contents, np.ndarray) else dict(contents)
    except OSError as error:
        raise FileError(f"can't read {path}: {error.strerror or error}") from None
    except (EOFError, ValueError, zipfile.BadZipFile):
        raise InputError(
            f"{path} is not a whole .npy or .npz file, or holds pickled objects; "
            "save strings with .astype(str)"
        ) from None


def _make_up(port: Port, shape: Shape | None, random: np.random.Generator) -> Array:
    kind = port.type
    if not isinstance(kind, TensorType):
        raise InputError(f"input {port.name!r} is not a tensor, so it can be fed only from Python")
    if shape is None:
        raise InputError(f"input {port.name!r} has no declared shape; give one with --shape")
    dtype = np.dtype(np.float32) if kind.dtype is None else kind.dtype
    try:
        return np.array(_plausible(port.name.lower(), dtype, shape, random), dtype)
    except (MemoryError, ValueError):
        raise OutOfMemoryError(f"input {port.name!r} of shape {list(shape)} is too large") from None


def _plausible(name: str, dtype: DType, shape: Shape, random: np.random.Generator) -> Array:
    """Random values, except where the name suggests that they would be out of range."""
    if dtype.hasobject:
        return random.choice(_WORDS, shape)
    if "mask" in name:
        return np.ones(shape)
    if dtype.kind != "b" and not dtypes.is_integer(dtype):
        return random.standard_normal(shape)
    if "position" in name and shape:
        return np.broadcast_to(np.arange(shape[-1]), shape)
    if "type" in name or "segment" in name:
        return np.zeros(shape)
    if "len" in name:
        return np.ones(shape)
    if dtype == np.uint8:
        return random.integers(0, 256, shape)
    is_text = name.endswith("ids") or "token" in name
    return random.integers(0, _SMALL_VOCABULARY if is_text else 2, shape)
