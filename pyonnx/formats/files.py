"""Reading and writing files, and saying what is wrong with them."""

from __future__ import annotations

import contextlib
import functools
import itertools
import os
import re
import sys
from collections.abc import Callable, Iterator
from typing import IO

from pyonnx.errors import FileError
from pyonnx.formats.stamps import Stamp, length_advice, reading
from pyonnx.formats.wire import Buffer

_EXPORT = "export the model to ONNX first"
FAILED_DOWNLOADS = {
    rb"version https://git-lfs": "a Git LFS pointer; fetch the real file with `git lfs pull`",
    rb"(?i)(\xef\xbb\xbf)?\s*<(!doctype|html|head|body|\?xml)": (
        "a web page (HTML); download the raw file instead"
    ),
}
_LOOKALIKES = FAILED_DOWNLOADS | {
    rb"PK\x03\x04": f"a zip archive; unpack it or, if it is a PyTorch or Keras file, {_EXPORT}",
    rb"\x1f\x8b|.{257}ustar": "a gzip or tar archive; unpack it first",
    rb"\x80[\x02-\x05]": f"a Python pickle; {_EXPORT}",
    rb'.{4}\x00{4}\{\s*"': f"a safetensors file, which holds only weights; {_EXPORT}",
    rb"GGUF": f"a GGUF file; {_EXPORT}",
    rb"\x89HDF": f"an HDF5 file; {_EXPORT}",
    rb".{4}TFL3": f"a TensorFlow Lite file; {_EXPORT}",
    rb".{4}ORTM": "in onnxruntime's own .ort format; use the .onnx file that it was made from",
    rb"\x93NUMPY": "a NumPy array",
    rb'\s*\{\s*"': "JSON text",
}


class Piped(str):
    """The path of something that gives its contents only once, for those who need them twice."""

    @functools.cached_property
    def contents(self) -> bytes:
        with reading(self), open(self, "rb") as file:
            return file.read()


def read_file(path: str) -> Buffer:
    """The contents of a file or a pipe, in memory."""
    if os.path.isfile(path):
        return Stamp.of(path).read()
    return (path if isinstance(path, Piped) else Piped(path)).contents


@contextlib.contextmanager
def replacing(path: str, like: str | None = None) -> Iterator[IO[bytes]]:
    """A new file that replaces `path` once it is whole. Maps of the old one stay valid.

    It has the mode and owner of the file at `like`, or else of the old one, from its first byte.
    """
    if os.path.exists(path) and not os.path.isfile(path):
        raise FileError(f"can't write {path}: it is not a regular file")
    partial = os.path.join(os.path.dirname(path), f".pyonnx-{os.urandom(6).hex()}.partial")
    try:
        with open(partial, "xb", opener=_opener_like(like or path)) as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        os.replace(partial, path)
    except OSError as error:
        raise FileError(f"can't write {path}: {error.strerror or error}{_advice(error)}") from None
    finally:
        with contextlib.suppress(OSError):
            os.remove(partial)


def _advice(error: OSError) -> str:
    if isinstance(error, FileNotFoundError):
        return length_advice(max(error.filename or "", error.filename2 or "", key=len))
    if sys.platform == "win32" and isinstance(error, PermissionError) and error.filename2:
        return (
            "; Windows can't replace a file that is read-only or open, "
            "as it is in a session with mmap=True; close it, or give a new name"
        )
    return ""


def _opener_like(path: str) -> Callable[[str, int], int] | None:
    if not os.path.exists(path) or not hasattr(os, "fchown"):
        return None
    status = os.stat(path)

    def create(name: str, flags: int) -> int:
        descriptor = os.open(name, flags, 0o600)
        for owner in ((-1, status.st_gid), (status.st_uid, -1)):
            with contextlib.suppress(OSError):  # Only root may give a file away.
                os.fchown(descriptor, *owner)
        with contextlib.suppress(OSError):  # Some file systems have no modes.
            os.fchmod(descriptor, status.st_mode & 0o777)
        return descriptor

    return create


def unused_data_path(path: str) -> str:
    """A name for the external data of the model at `path` that no other model can be using."""
    names = (f"{path}.{serial}.data" if serial else f"{path}.data" for serial in itertools.count())
    return next(name for name in names if not os.path.lexists(name))


def identify(contents: Buffer) -> str | None:
    """What a file that is no model seems to be, and the remedy, to follow the words "it is"."""
    head = contents[:1024]
    return next((what for sign, what in _LOOKALIKES.items() if re.match(sign, head, re.S)), None)


def starts_as_onnx(contents: Buffer) -> bool:
    """Whether a plausible `ir_version` comes first, and then the tag of another field."""
    return bool(re.match(rb"\x08[\x01-\x1f][\x12\x1a\x22\x28\x32\x3a\x42]", contents[:3]))


def looks_random(contents: Buffer) -> bool:
    """Whether the first bytes take about as many values as chance would give."""
    head = contents[:1024]
    expected = 256 * (1 - (255 / 256) ** len(head))
    return len(head) > 32 and len(set(head)) > 0.8 * expected and not starts_as_onnx(contents)
