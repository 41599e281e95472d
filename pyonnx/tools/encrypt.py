"""From plain files to encrypted ones and back. Each is written whole or not at all."""

from __future__ import annotations

import contextlib
import os

from pyonnx.formats import read_model, repacking
from pyonnx.formats.encryption import chunks, decrypt, write_encrypted
from pyonnx.formats.external import ExternalData
from pyonnx.formats.files import read_file, replacing, unused_data_path
from pyonnx.formats.overwriting import check_outputs
from pyonnx.formats.text import as_binary
from pyonnx.formats.wire import Piece
from pyonnx.progress import Progress, ignore_progress


def encrypt_file(
    source: str, target: str, key: bytes, progress: Progress = ignore_progress
) -> None:
    """The target holds the source's external data too."""
    check_outputs([target], source)
    read_model(source)  # A fault is better found now than after the plain file has been deleted.
    pieces = repacking.embed(as_binary(read_file(source), source), ExternalData(source))
    with replacing(target) as file:
        write_encrypted(pieces, file, key, progress)


def decrypt_file(
    source: str, target: str, key: bytes, progress: Progress = ignore_progress
) -> list[str]:
    """The paths written: the target and, above protobuf's limit, a file of external data."""
    check_outputs([target], None, [source])
    plain = decrypt(read_file(source), key, source, progress)
    paths = [target]
    pieces: list[Piece] = [memoryview(plain)]
    with contextlib.ExitStack() as files:  # The data is in place before the model that needs it.
        model_file = files.enter_context(replacing(target))
        if len(plain) > repacking.MAX_EMBEDDED_BYTES:
            paths.append(unused_data_path(target))
            data_file = files.enter_context(replacing(paths[1], like=target))
            pieces = repacking.extract(plain, data_file, os.path.basename(paths[1]))
        model_file.writelines(chunks(pieces, progress))
    return paths
