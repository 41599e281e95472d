"""Regular expressions in RE2's syntax, which ONNX specifies, run on Python's `re`."""

from __future__ import annotations

import functools
import itertools
import re
import sys
import unicodedata
from collections.abc import Iterable, Iterator
from typing import TypeAlias

Ranges: TypeAlias = Iterable[tuple[int, int]]  # Of code points, inclusive and in order.

# Each pair of characters is a range. RE2's named classes hold ASCII only.
_NAMED_CLASSES = {
    "alnum": "09AZaz",
    "alpha": "AZaz",
    "ascii": "\x00\x7f",
    "blank": "\t\t  ",
    "cntrl": "\x00\x1f\x7f\x7f",
    "digit": "09",
    "graph": "!~",
    "lower": "az",
    "print": " ~",
    "punct": "!/:@[`{~",
    "space": "\t\r  ",
    "upper": "AZ",
    "word": "09AZ__az",
    "xdigit": "09AFaf",
    "d": "09",
    "s": "\t\n\f\r  ",
    "w": "09AZ__az",
}
_ASSERTIONS = {
    r"\b": r"(?a:\b)",
    r"\B": r"(?a:(?<=\w)(?=\w)|(?<!\w)(?!\w))",
    r"\z": r"\Z",
    r"\A": r"\A",
}

_ESCAPE = r"\\[pPx]\{[^}]*\}|\\[pP].|\\x..|\\0[0-7]{0,2}|\\[1-7][0-7]{1,2}|\\."
_CLASS_ITEM = rf"(?s)\[:\^?[a-z]+:\]|{_ESCAPE}|."
_TOKEN = rf"""(?sx)
    \\Q(?P<quoted>.*?)(?:\\E|\Z)
  | (?P<escape>{_ESCAPE})
  | \[(?P<negated>\^?)(?P<items>\]?(?:\[:\^?[a-z]+:\]|\\.|[^\]\\])*)\]
  | \(\?(?P<flags>[imsU]*(?:-[imsU]+)?)(?P<scope>[:)])
  | (?P<group>\((?:\?P?<\w+>|(?!\?)))
  | (?P<repeat>[*+?]|\{{\d+(?:,\d*)?\}})(?P<lazy>\??)
  | .
"""


@functools.lru_cache(256)
def compiled(pattern: str) -> re.Pattern[str]:
    """The expression for Python, without capturing groups."""
    try:
        return re.compile(_translate(pattern))
    except (re.error, OverflowError, RecursionError, ValueError) as error:
        raise ValueError(f"the regular expression {pattern!r} can't be used: {error}") from error


def longest_matches(pattern: str, text: str, at_least: int = 0) -> Iterator[tuple[int, int]]:
    """The spans of successive matches, each the longest of those that start leftmost."""
    expression, position = compiled(pattern), 0
    has_choices = any(sign in pattern for sign in "|(?")  # Otherwise greed finds the longest.
    while position <= len(text) and (match := expression.search(text, position)):
        start, end = match.span()
        if has_choices:
            end = _longest_end(expression.pattern, text, start, end)
        if end - start >= at_least:
            yield start, end
        position = end if end - start >= max(at_least, 1) else start + 1


def _longest_end(source: str, text: str, start: int, end: int) -> int:
    """Python takes the first alternative that fits, so ask it for a match that ends later."""
    cut = max(start - 1, 0)  # Assertions look at the character before the match.
    tail = text[cut:]
    while match := re.compile(f"(?:{source})(?<=(?s:.){{{end - cut + 1}}})").match(
        tail, start - cut
    ):
        end = cut + match.end()
    return end


def _translate(pattern: str) -> str:
    """RE2's flags may change anywhere in a group, so they are put on each atom that they affect."""
    scopes: list[set[str]] = [set()]
    parts = []
    for token in re.finditer(_TOKEN, pattern):
        text, flags = token[0], scopes[-1]
        if token["scope"]:
            on, _, off = token["flags"].partition("-")
            scopes[len(scopes) - (token["scope"] == ")") :] = [flags.union(on).difference(off)]
            parts.append("(?:" if token["scope"] == ":" else "")
        elif token["group"]:
            scopes.append(flags)
            parts.append("(?:")
        elif text == ")":
            scopes = scopes[:-1] or scopes
            parts.append(text)
        elif token["repeat"]:
            parts.append(token["repeat"] + "?" * (bool(token["lazy"]) != ("U" in flags)))
        elif text in "^$":
            parts.append(f"(?m:{text})" if "m" in flags else r"\A" if text == "^" else r"\Z")
        elif text == ".":
            parts.append("(?s:.)" if "s" in flags else text)
        elif text == "|" or text in _ASSERTIONS:
            parts.append(_ASSERTIONS.get(text, text))
        else:
            parts += (f"(?i:{atom})" if "i" in flags else atom for atom in _atoms(token))
    return "".join(parts)


def _atoms(token: re.Match[str]) -> list[str]:
    if token["quoted"] is not None:
        return [re.escape(character) for character in token["quoted"]]
    if token["items"] is not None:
        items = map(_class_item, re.findall(_CLASS_ITEM, token["items"]))
        return [f"[{token['negated']}{''.join(items)}]"]
    if token["escape"]:
        return [f"[{_class_item(token[0])}]"]
    if token[0] in "([\\":
        raise ValueError(f"RE2 has no such syntax as that at position {token.start()}")
    return [re.escape(token[0])]


def _class_item(item: str) -> str:
    """A character, an escape or a named class, spelled for use between brackets."""
    if len(item) == 1:
        return item if item == "-" else re.escape(item)
    letter, argument = item[1], item[2:].strip("{}:]")
    if letter == "x":
        return re.escape(chr(int(argument, 16)))
    if letter in "pP":
        return _spell(_category(argument.lstrip("^")), (letter == "P") != argument.startswith("^"))
    if item[0] == "[":
        return _spell(_named_class(argument.lstrip("^")), argument.startswith("^"))
    if letter in "dswDSW":
        return _spell(_named_class(letter.lower()), letter.isupper())
    if letter.isalnum() and letter not in "afnrtv0" and not argument:
        raise ValueError(f"RE2 has no escape {item}")
    return item


def _named_class(name: str) -> Ranges:
    if name not in _NAMED_CLASSES:
        raise ValueError(f"there is no class [:{name}:]")
    return zip(map(ord, _NAMED_CLASSES[name][::2]), map(ord, _NAMED_CLASSES[name][1::2]))


@functools.cache
def _category_runs() -> list[tuple[str, int, int]]:
    runs, start = [], 0
    for name, run in itertools.groupby(
        map(unicodedata.category, map(chr, range(sys.maxunicode + 1)))
    ):
        length = len(list(run))
        runs.append((name, start, start + length - 1))
        start += length
    return runs


def _category(name: str) -> Ranges:
    if name == "Any":
        return [(0, sys.maxunicode)]
    ranges = [
        (a, b) for found, a, b in _category_runs() if name in (found, found[0]) and found != "Cn"
    ]
    if not ranges:
        raise ValueError(
            f"{name!r} is no general category of Unicode, and scripts are not supported"
        )
    return ranges


def _spell(ranges: Ranges, negated: bool) -> str:
    if negated:
        edges = [0, *(edge for low, high in ranges for edge in (low - 1, high + 1)), sys.maxunicode]
        ranges = zip(edges[::2], edges[1::2])
    return "".join(f"\\U{low:08x}-\\U{high:08x}" for low, high in ranges if low <= high)
