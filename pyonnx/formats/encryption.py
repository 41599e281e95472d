"""Encrypted files: a random 12-byte nonce, an ONNX file under AES-256-GCM, and the 16-byte tag.

There is no header and no associated data. Data goes through the cipher in chunks, since the
one-call interface of `cryptography` stops at 2 GiB.
"""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from typing import IO, TYPE_CHECKING

from pyonnx.errors import ModelError, UnsupportedError
from pyonnx.formats.files import identify, starts_as_onnx
from pyonnx.formats.stamps import blank_copy
from pyonnx.formats.wire import Buffer, Piece
from pyonnx.ir.storage import FileCopy
from pyonnx.progress import Progress, ignore_progress

if TYPE_CHECKING:
    from cryptography.hazmat.primitives.ciphers import Cipher, modes

NONCE_BYTES, TAG_BYTES = 12, 16
MOST_BYTES = 2**36 - 32  # GCM's limit for one nonce.
_CHUNK_BYTES = 1 << 20


def write_encrypted(
    pieces: Sequence[Piece], file: IO[bytes], key: bytes, progress: Progress = ignore_progress
) -> None:
    """Write the encrypted file whose plain text is the pieces, one after another."""
    if (size := sum(map(len, pieces))) > MOST_BYTES:
        raise UnsupportedError(f"the model has {size:,} bytes, but AES-GCM can hold only 64 GiB")
    nonce = os.urandom(NONCE_BYTES)
    encryptor = _cipher(key, nonce).encryptor()
    file.write(nonce)
    for chunk in chunks(pieces, progress):
        file.write(encryptor.update(chunk))
    file.write(encryptor.finalize() + encryptor.tag)


def decrypt(
    contents: Buffer, key: bytes, subject: str, progress: Progress = ignore_progress
) -> Buffer:
    """The plain text, in memory that no file backs. None of it is given out unless all is true.

    Contents that are a `FileCopy` are used up, so that the two are never both in memory.
    """
    size = len(contents) - NONCE_BYTES - TAG_BYTES
    if not 0 < size <= MOST_BYTES:
        raise _refusal(contents, subject)
    head = contents[:1024]
    decryptor = _cipher(key, head[:NONCE_BYTES]).decryptor()
    from cryptography.exceptions import InvalidTag

    plain = blank_copy(size, subject)
    for chunk in chunks([memoryview(contents)[NONCE_BYTES:-TAG_BYTES]], progress):
        plain.write(decryptor.update(chunk))
        if isinstance(contents, FileCopy):
            contents.discard(plain.tell() - len(chunk), plain.tell())
    try:
        decryptor.finalize_with_tag(contents[-TAG_BYTES:])
    except InvalidTag:
        plain.close()
        raise _refusal(head, subject) from None
    return plain


def chunks(pieces: Sequence[Piece], progress: Progress) -> Iterator[Piece]:
    """The same bytes in parts of a bounded size."""
    done, total = 0, sum(map(len, pieces))
    for piece in pieces:
        for start in range(0, len(piece), _CHUNK_BYTES):
            yield (chunk := memoryview(piece)[start : start + _CHUNK_BYTES])
            done += len(chunk)
            progress(done, total)


def _cipher(key: bytes, nonce: bytes) -> Cipher[modes.GCM]:
    try:
        from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
    except ImportError:
        raise UnsupportedError(
            "encrypted models need the cryptography package: pip install cryptography"
        ) from None
    return Cipher(algorithms.AES(key), modes.GCM(nonce))


def _refusal(contents: Buffer, subject: str) -> ModelError:
    if starts_as_onnx(contents):
        return ModelError(f"{subject} is not encrypted; open it without a key")
    if lookalike := identify(contents):
        return ModelError(f"{subject} is not an encrypted model: it is {lookalike}")
    return ModelError(
        f"{subject} can't be decrypted: the key is wrong, or the file was changed or cut short"
    )
