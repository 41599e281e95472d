"""Where a model came from, kept so that it can be read again or sent to another process."""

from __future__ import annotations

import copy
import gc
import os
from typing import IO, TYPE_CHECKING, Any, TypeAlias

from pyonnx.errors import FileError, InputError
from pyonnx.formats.files import ExternalData, Maps, Stamp, read_file
from pyonnx.formats.wire import Buffer

if TYPE_CHECKING:
    import onnx

ModelSource: TypeAlias = (
    "str | os.PathLike[str] | bytes | bytearray | memoryview | IO[bytes] | onnx.ModelProto"
)


class Origin:
    """Its pickle holds the contents of the model's files, so it needs none of them to load."""

    def __init__(self, source: ModelSource, *, lasting: bool = False) -> None:
        """A `lasting` origin is not affected by what the caller later does to a ModelProto."""
        self.path = _path_of(source)
        self.proto: onnx.ModelProto | None = None
        self._model_file: Stamp | bytes = b""
        self._data_files: dict[str, Stamp] = {}
        self._carried_data: dict[str, Buffer] = {}
        self._maps: Maps = []
        if type(source).__name__ == "ModelProto":
            self.proto = copy.deepcopy(source) if lasting else source  # type: ignore[assignment]
        elif not isinstance(source, str | os.PathLike):
            self._model_file = _bytes_of(source)
        elif os.path.isfile(path := os.fsdecode(source)):
            self._model_file = Stamp.of(path)
        else:  # A pipe, which can be read only once, or a mistake that reading it will explain.
            self._model_file = bytes(read_file(path, mmap=False))

    def contents(self, mmap: bool) -> Buffer:
        file = self._model_file
        return file.read(self._maps if mmap else None) if isinstance(file, Stamp) else file

    def external_data(self, mmap: bool) -> ExternalData:
        maps = self._maps if mmap else None
        return ExternalData(self.path, maps, self._carried_data, self._data_files)

    def check_maps(self) -> None:
        """Reading an overwritten file's map would give other weights, or end the process."""
        for mapped, stamp in self._maps:
            if mapped() is not None and stamp.was_overwritten():
                gc.collect()  # What holds the map may be only the garbage of loading.
                if mapped() is not None:
                    raise FileError(
                        f"{stamp.path} was overwritten while its weights were in use; "
                        "load the model again, with mmap=False if the file may change"
                    )

    def __getstate__(self) -> dict[str, Any]:
        data = {location: file.read(None) for location, file in self._data_files.items()}
        return vars(self) | {
            "_model_file": self.contents(mmap=False),
            "_data_files": {},
            "_maps": [],
            "_carried_data": self._carried_data | data,
        }


def _path_of(source: ModelSource) -> str | None:
    if isinstance(source, str | os.PathLike):
        return os.fsdecode(source)
    name = getattr(source, "name", None)  # An open file's leads to its external data.
    return name if isinstance(name, str) and os.path.isfile(name) else None


def _bytes_of(source: object) -> bytes:
    if isinstance(source, bytes | bytearray | memoryview):
        return bytes(source)  # Copies only what the caller could still change.
    try:
        if hasattr(source, "read") and isinstance(source.read(0), bytes):
            return source.read()
    except (OSError, ValueError) as error:
        raise FileError(f"can't read the model's file: {error}") from None
    raise InputError(
        "a model must be a path, bytes, a file opened in binary mode or an onnx.ModelProto, "
        f"not {type(source).__name__}"
    )
