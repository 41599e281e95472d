"""Between text and token ids, by a model's tokenizer.json."""

from __future__ import annotations

import functools
import json
import os
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

from pyonnx.errors import FileError, InputError, UnsupportedError

_UNFINISHED = "\N{REPLACEMENT CHARACTER}"  # What the first bytes of a character decode to.
_CONTEXT_TOKENS = 8  # Decoded along with new ones, whose spacing may depend on them.


def model_file(folder: Path, name: str) -> Path:
    """Where a model's file should be. Graphs in `onnx/` share the files of the folder above."""
    whole = Path(os.path.abspath(folder))
    is_above = whole.name == "onnx" and (whole.parent / name).exists()
    return whole.parent / name if is_above and not (folder / name).exists() else folder / name


def read_text(path: Path) -> str:
    try:
        return path.read_text("utf-8-sig")
    except OSError as error:
        raise FileError(f"can't read {path}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not text in UTF-8; save it in that encoding") from error


class Tokenizer:
    """Never pads or truncates, whatever the file says."""

    def __init__(self, path: Path) -> None:
        try:
            import tokenizers
        except ImportError as error:
            raise UnsupportedError(
                "this command needs the tokenizers package: pip install tokenizers"
            ) from error
        self._path, self._json = path, read_text(path)
        try:
            inner: Any = tokenizers.Tokenizer.from_str(self._json)
        except Exception as error:  # The package raises no narrower class.
            raise InputError(f"{path} is not a tokenizer.json: {error}") from error
        if hasattr(inner, "compile"):  # Version 1 has another interface, and both are in use.
            inner.truncation = inner.padding = None
            inner = inner.compile()
        else:
            inner.no_truncation()
            inner.no_padding()
        self._inner = inner

    def encode(self, text: str, *, add_special_tokens: bool) -> list[int]:
        try:
            text.encode()
        except UnicodeEncodeError as error:
            raise InputError(f"{text!r:.80} has bytes that are not text in this locale") from error
        try:
            return self._inner.encode(text, add_special_tokens=add_special_tokens).ids
        except Exception as error:  # As for a word it lacks, if it has no token for unknown ones.
            raise InputError(f"{self._path} can't encode {text!r:.80}: {error}") from error

    def pieces(self, tokens: Iterable[int], after: list[int]) -> Iterator[str]:
        """The text that the tokens add to those before them, as it comes."""
        return whole_characters(tokens, after, self._inner.decode)

    @functools.cached_property
    def special_tokens(self) -> dict[str, int]:
        added = json.loads(self._json).get("added_tokens", [])
        return {token["content"]: token["id"] for token in added if token["special"]}

    def as_plain_text(self, text: str) -> str:
        """With an invisible break in whatever would be read as a special token."""
        for token in self.special_tokens:
            if len(token) > 1:
                text = text.replace(token, f"{token[0]}\N{ZERO WIDTH SPACE}{token[1:]}")
        return text


def whole_characters(
    tokens: Iterable[int], prompt: list[int], decode: Callable[[list[int]], str]
) -> Iterator[str]:
    """The text that each token adds. A character that spans tokens waits for its last one."""
    recent = prompt[-_CONTEXT_TOKENS:]
    shown = len(decode(recent))
    for token in tokens:
        recent.append(token)
        text = decode(recent).rstrip(_UNFINISHED)
        if len(text) > shown:
            yield text[shown:]
            shown = len(text)
            if text == decode(recent):
                recent = recent[-_CONTEXT_TOKENS:]
                shown = len(decode(recent))
