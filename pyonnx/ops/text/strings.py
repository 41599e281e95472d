"""Joining, matching, normalising and splitting strings."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from pyonnx.ir import Array, TensorType, symbolic
from pyonnx.ops.core.common import broadcast_type, check_choice
from pyonnx.ops.core.registry import MICROSOFT, operator
from pyonnx.ops.core.tables import remembered
from pyonnx.ops.text.patterns import Pattern, compiled


def texts_of(x: Array) -> list[str]:
    if x.dtype != object:
        raise ValueError(f"strings are needed, not {x.dtype}")
    return x.ravel().tolist()


def _padded(rows: Sequence[Sequence[str]], shape: tuple[int, ...], padding: str) -> Array:
    """A row for each element of `shape`, along a new last axis."""
    width = max(map(len, rows), default=0)
    table = np.full((len(rows), width), padding, object)
    for line, row in zip(table, rows):
        line[: len(row)] = row
    return table.reshape(*shape, width)


def _padded_type(x: TensorType) -> TensorType:
    return TensorType(x.dtype) if x.shape is None else x.with_shape(*x.shape, symbolic.unknown())


@operator("StringConcat", shape=broadcast_type)
def string_concat(x: Array, y: Array) -> Array:
    if not x.dtype == y.dtype == object:
        raise ValueError("strings are needed")
    return np.asarray(x + y, object)


@operator("RegexFullMatch")
def regex_full_match(x: Array, *, pattern: str = "") -> Array:
    matches = map(compiled(pattern).matches_all_of, texts_of(x))
    return np.fromiter(matches, bool).reshape(x.shape)


@regex_full_match.shape
def _(x: TensorType) -> TensorType:
    return x.with_dtype(bool)


@operator("StringSplit")
def string_split(
    x: Array, *, delimiter: str = "", maxsplit: int | None = None
) -> tuple[Array, Array]:
    limit = -1 if maxsplit is None else maxsplit
    rows = [
        (text if delimiter else text.strip()).split(delimiter or None, limit)
        for text in texts_of(x)
    ]
    return _padded(rows, x.shape, ""), np.fromiter(map(len, rows), np.int64).reshape(x.shape)


@string_split.shape
def _(x: TensorType) -> tuple[TensorType, TensorType]:
    return _padded_type(x), x.with_dtype(np.int64)


def _recase(text: str, change: Callable[[str], str], ascii_only: bool) -> str:
    """Change case a character at a time, as a C locale does: ß has no capital there."""
    if text.isascii():
        return change(text)

    def recased(character: str) -> str:
        if ascii_only and not character.isascii():
            return character
        changed = change(character)
        return changed[0] if change is str.lower or len(changed) == 1 else character

    return text.translate({ord(character): recased(character) for character in set(text)})


@remembered
def normalizing(
    *, case_change_action: str, is_case_sensitive: int, locale: str, stopwords: tuple[str, ...]
) -> Callable[[list[str]], list[str]]:
    """What StringNormalizer does to a row of strings."""
    check_choice("case_change_action", case_change_action, "LOWER", "UPPER", "NONE")
    ascii_only = locale in ("C", "POSIX")
    change = {"LOWER": str.lower, "UPPER": str.upper}.get(case_change_action)

    def fold(text: str) -> str:
        return text if is_case_sensitive else _recase(text, str.lower, ascii_only)

    unwanted = set(map(fold, stopwords))

    def normalize(texts: list[str]) -> list[str]:
        if unwanted and texts:
            texts = [text for text in texts if fold(text) not in unwanted] or [""]
        return [_recase(text, change, ascii_only) for text in texts] if change else texts

    return normalize


@operator("StringNormalizer")
def string_normalizer(
    x: Array,
    *,
    case_change_action: str = "NONE",
    is_case_sensitive: int = 0,
    locale: str = "",
    stopwords: tuple[str, ...] = (),
) -> Array:
    normalize = normalizing(
        case_change_action=case_change_action,
        is_case_sensitive=is_case_sensitive,
        locale=locale,
        stopwords=stopwords,
    )
    if x.shape[:-1] not in ((), (1,)) or x.ndim == 0:
        raise ValueError("the input's shape must be [C] or [1, C]")
    texts = normalize(texts_of(x))
    return np.array(texts, object).reshape(*x.shape[:-1], len(texts))


@string_normalizer.shape
def _(x: TensorType, *, stopwords: tuple[str, ...]) -> TensorType:
    return x.with_shape(*x.dims[:-1], symbolic.unknown()) if stopwords else x.without_contents()


@remembered
def tokenizing(
    mark: int, mincharnum: int, separators: tuple[str, ...] | None, tokenexp: str | None
) -> Callable[[list[str]], list[list[str]]]:
    """Tokens are what matches `tokenexp`, or what is left between each separator in turn."""
    if not (separators or tokenexp) or mincharnum < 1:
        raise ValueError("it needs separators or tokenexp, and a positive mincharnum")
    by_character = separators == ("",) or (not separators and tokenexp == ".")
    patterns = [] if by_character else list(map(Pattern, separators or [tokenexp or ""]))

    def tokenize(texts: list[str]) -> list[list[str]]:
        if by_character:
            rows = list(map(list, texts))
        elif separators:
            rows = [[text] for text in texts]
            for separator in patterns:
                rows = [
                    [p for piece in row for p in separator.between(piece) if len(p) >= mincharnum]
                    for row in rows
                ]
        else:
            rows = [patterns[0].matches(text, mincharnum) for text in texts]
        if mark and any(rows):
            rows = [["\x02", *row, "\x03"] for row in rows]  # ASCII's start and end of text.
        return rows

    return tokenize


@operator("Tokenizer", domain=MICROSOFT, shape=_padded_type)
def tokenizer(
    x: Array,
    *,
    mark: int,
    mincharnum: int,
    pad_value: str,
    separators: tuple[str, ...] | None = None,
    tokenexp: str | None = None,
) -> Array:
    rows = tokenizing(mark, mincharnum, separators, tokenexp)(texts_of(x))
    return _padded(rows, x.shape, pad_value)
