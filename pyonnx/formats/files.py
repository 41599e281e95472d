"""Reading and writing files, external data included, and saying what is wrong with them."""

from __future__ import annotations

import contextlib
import itertools
import os
import re
import stat
import weakref
from collections.abc import Iterator, Mapping
from mmap import ACCESS_READ
from typing import IO, NamedTuple, TypeAlias

from pyonnx.errors import FileError, ModelError
from pyonnx.formats.wire import Buffer
from pyonnx.ir.storage import WORTH_MAPPING, FileMap

_MOST_MAPS = 64  # Each holds a descriptor, and some exporters write a file for every tensor.

_LFS_POINTER = rb"version https://git-lfs"
_LFS_ADVICE = "a Git LFS pointer; fetch the real file with `git lfs pull`"
_WEB_PAGE = rb"(?i)(\xef\xbb\xbf)?\s*<(!doctype|html|head|body|\?xml)"
_WEB_ADVICE = "a web page (HTML); download the raw file instead"
_EXPORT = "export the model to ONNX first"
_LOOKALIKES = {
    _LFS_POINTER: _LFS_ADVICE,
    _WEB_PAGE: _WEB_ADVICE,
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


def read_file(path: str, mmap: bool) -> Buffer:
    """The contents of a file, mapped if that is wanted, possible and worth it."""
    try:
        with open(path, "rb") as file:
            status = os.fstat(file.fileno())
            if mmap and stat.S_ISREG(status.st_mode) and status.st_size >= WORTH_MAPPING:
                return FileMap(file.fileno(), 0, access=ACCESS_READ)
            return file.read()
    except FileNotFoundError:
        raise FileError(f"{path} does not exist") from None
    except IsADirectoryError:
        raise FileError(f"{path} is a directory; give the path of a file in it") from None
    except (OSError, ValueError) as error:
        raise FileError(f"can't read {path}: {getattr(error, 'strerror', error)}") from None


class Stamp(NamedTuple):
    """A file as it once was."""

    path: str
    version: tuple[int, ...]

    @staticmethod
    def of(path: str) -> Stamp:
        status = os.stat(path)
        version = status.st_ino, status.st_size, status.st_mtime_ns
        return Stamp(os.path.join("" if os.path.isabs(path) else os.getcwd(), path), version)

    def read(self, maps: Maps | None) -> Buffer:
        """The contents: mapped, and noted in `maps`, unless that is None."""
        contents = read_file(self.path, maps is not None)
        if Stamp.of(self.path) != self:
            raise FileError(f"{self.path} has changed since it was opened; load the model again")
        if maps is not None and isinstance(contents, FileMap):
            maps.append((weakref.ref(contents), self))
        return contents

    def was_overwritten(self) -> bool:
        """Whether this very file has changed. Deleting or replacing it does a map no harm."""
        try:
            status = os.stat(self.path)
        except OSError:
            return False
        inode, *version = self.version
        return status.st_ino == inode and [status.st_size, status.st_mtime_ns] != version


Maps: TypeAlias = "list[tuple[weakref.ref[FileMap], Stamp]]"


@contextlib.contextmanager
def replacing(path: str) -> Iterator[IO[bytes]]:
    """A new file that replaces `path` once it is whole. Maps of the old one stay valid."""
    if os.path.exists(path) and not os.path.isfile(path):
        raise FileError(f"can't write {path}: it is not a regular file")
    partial = os.path.join(os.path.dirname(path), f".pyonnx-{os.urandom(6).hex()}.partial")
    try:
        with open(partial, "xb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        os.replace(partial, path)
    except OSError as error:
        raise FileError(f"can't write {path}: {error.strerror or error}") from None
    finally:
        with contextlib.suppress(OSError):
            os.remove(partial)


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


class ExternalData:
    """The files beside a model that hold its tensors. None outside its folder is ever opened."""

    def __init__(
        self,
        model_path: str | None,
        maps: Maps | None,
        carried: Mapping[str, Buffer] | None = None,
        opened: dict[str, Stamp] | None = None,
    ) -> None:
        """By location: `carried` contents stand for files, and those read are added to `opened`.

        Files are mapped, and noted in `maps`, unless that is None.
        """
        self._model_path = model_path
        self._maps = maps
        self._files = dict(carried or {})
        self._opened = {} if opened is None else opened

    def read(self, where: dict[str, str], size: int) -> memoryview:
        """The bytes that a tensor's `external_data` points to; `size` is their expected number."""
        location = where.get("location", "")
        try:
            offset, length = int(where.get("offset") or 0), int(where.get("length") or 0) or size
        except ValueError:
            offset = length = -1
        if not location or "\0" in location or offset < 0 or length < 0:
            raise ModelError(f"its external data has no valid location, offset and length: {where}")
        if location not in self._files:
            self._files[location] = self._open(location)
        contents = self._files[location]
        if offset + length > len(contents):
            raise ModelError(
                f"its data file {location} is truncated: it has {len(contents):,} bytes, "
                f"but needs {offset + length:,}; copy or download it again"
            )
        return memoryview(contents)[offset : offset + length]

    def _open(self, location: str) -> Buffer:
        path = self._resolve(location)
        if not os.path.isfile(path):
            raise FileError(f"its data file {path} is missing; keep it with the model")
        stamp = self._opened.setdefault(location, Stamp.of(path))
        contents = stamp.read(self._maps if len(self._files) < _MOST_MAPS else None)
        for sign, advice in ((_LFS_POINTER, _LFS_ADVICE), (_WEB_PAGE, _WEB_ADVICE)):
            if re.match(sign, contents[:1024]):
                raise ModelError(f"its data file {location} is {advice}")
        return contents

    def _resolve(self, location: str) -> str:
        if self._model_path is None:
            raise ModelError(
                f"its data is in the external file {location}, which can't be found from a model "
                "in memory; load the model by its path"
            )
        folder = os.path.realpath(os.path.dirname(self._model_path))
        path = os.path.join(folder, location)
        # In a Hugging Face cache the model and its data are both links into one folder of blobs.
        homes = folder, os.path.dirname(os.path.realpath(self._model_path))
        if (
            os.path.isabs(location)
            or not _is_within(os.path.normpath(path), folder)
            or not any(_is_within(os.path.realpath(path), home) for home in homes)
        ):
            raise ModelError(
                f"its data file {location} is outside the model's folder, or at an absolute path; "
                "keep the file itself beside the model"
            )
        return path


def _is_within(path: str, folder: str) -> bool:
    return os.path.commonpath([path, folder]) == folder
