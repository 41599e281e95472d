"""Keys for encrypted models. No message ever repeats one."""

from __future__ import annotations

import contextlib
import os
import sys
from typing import TypeAlias

from pyonnx.errors import FileError, InputError
from pyonnx.formats.files import read_file

if sys.platform == "win32":
    from pyonnx.system import windows

Key: TypeAlias = "bytes | bytearray | memoryview | str | os.PathLike[str]"

KEY_BYTES = 32
_OWNER_ONLY = 0o600


def read_key(key: Key, subject: str = "the key") -> bytes:
    """The 32 bytes of a key that is raw, hex or base64, or is in the file at a `Path`."""
    if isinstance(key, os.PathLike):
        return read_key(bytes(read_file(os.fspath(key))), f"the key in {os.fspath(key)}")
    if not isinstance(key, bytes | bytearray | memoryview | str):
        raise InputError(f"key must be bytes, a str or a Path, not {type(key).__name__}")
    data = os.fsencode(key) if isinstance(key, str) else bytes(key)
    if len(data) >= KEY_BYTES and data[KEY_BYTES:] in (b"", b"\n", b"\r\n"):
        return data[:KEY_BYTES]
    import base64  # These are slow to import, and most loads have no key.
    import json

    with contextlib.suppress(ValueError):
        text = "".join(data.decode(json.detect_encoding(data)).split()).strip("'\"")
        if len(digits := text.removeprefix("0x")) == 2 * KEY_BYTES:
            return bytes.fromhex(digits)
        if len(raw := base64.b64decode(text.rstrip("=") + "=", b"-_", True)) == KEY_BYTES:
            return raw
    raise InputError(
        f"{subject} is not 32 bytes, 64 hex digits or 44 characters of base64; "
        "`pyonnx keygen FILE` makes a key; give that file with --key-file, or as a pathlib.Path"
    )


def check_fit_to_encrypt(spelling: bytes, subject: str) -> None:
    """Refuse what `read_key` would take, but may be a path or a password, which others can guess.

    A path can have 32 characters, or 43 that are all in base64's alphabets.
    """
    text = spelling.decode(errors="surrogateescape").rstrip("\r\n")
    bare = text.strip().strip("'\"")
    is_words = len(text) <= KEY_BYTES and text.isprintable()
    is_path = bare.isprintable() and "/" in bare and not bare.endswith("=")
    if is_words or is_path or os.path.exists(bare):
        raise InputError(
            f"{subject} looks like a path or a password, so nothing is encrypted with it; "
            "give a key's file with --key-file, make one with `pyonnx keygen FILE`, "
            "or end base64 with its ="
        )


def write_new_key(path: str) -> None:
    """A random key, in hex, in a new file that only its owner can read."""
    try:
        with open(path, "x", opener=_create_private) as file:
            print(os.urandom(KEY_BYTES).hex(), file=file, flush=True)
            os.fsync(file.fileno())
    except FileExistsError:
        raise FileError(f"{path} exists, and may be a model's only key; give a new name") from None
    except OSError as error:
        raise FileError(f"can't write {path}: {error.strerror}") from None


def _create_private(path: str, flags: int) -> int:
    if sys.platform == "win32":
        return windows.create_private(path, flags)
    return os.open(path, flags, _OWNER_ONLY)
