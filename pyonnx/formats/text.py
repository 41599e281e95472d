"""ONNX's three text formats, which `onnx` handles: read by contents, and written by name."""

from __future__ import annotations

import os
import re
import warnings
from typing import TYPE_CHECKING

from pyonnx.errors import NotAModelError, UnsupportedError
from pyonnx.formats.wire import Buffer
from pyonnx.importing import needing

if TYPE_CHECKING:
    import onnx

_BLANKS = rb"(?:\s|#[^\n]*\n)*"
_FIELD = rb"(?:ir_?[vV]ersion|opset_?[iI]mport|producer_?[nN]ame|graph)"
_OPENINGS = {  # By the names that `onnx` has for them.
    "json": rb'\{\s*"%s"' % _FIELD,
    "textproto": rb"%s\s*[:{]" % _FIELD,
    "onnxtxt": rb"<%s%s\s*:" % (_BLANKS, _FIELD),
}


def as_binary(contents: Buffer, subject: str) -> Buffer:
    """A model in the binary format, whichever it came in. Anything else is left as it is."""
    head = contents[:4096]
    for name, opening in _OPENINGS.items():
        if re.match(rb"(?:\xef\xbb\xbf)?" + _BLANKS + opening, head):
            return _parse(contents, name, subject)
    return contents


def serialized(proto: onnx.ModelProto, path: str) -> bytes:
    """The model in the format that `onnx.load` expects of a file with this name."""
    import onnx

    formats = onnx.serialization.registry
    name = formats.get_format_from_file_extension(os.path.splitext(path)[1]) or "protobuf"
    contents = formats.get(name).serialize_proto(proto)
    # That printer leaves out what it has no syntax for, such as 4-bit tensors.
    if name == "onnxtxt":
        try:
            _parse(contents, name, path)
        except NotAModelError:
            raise UnsupportedError(
                f"the text format of {path} can't hold this model; give a name that ends in .onnx"
            ) from None
    return contents


def _parse(contents: Buffer, name: str, subject: str) -> bytes:
    with needing("onnx", f"{subject}, which is ONNX as text,"):
        import onnx

    try:
        text = str(contents, "utf-8-sig")
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # That the format is experimental.
            proto = onnx.serialization.registry.get(name).deserialize_proto(text, onnx.ModelProto())
        return proto.SerializeToString()
    except MemoryError:
        raise
    except Exception as error:  # Each parser has errors of its own, with no common base.
        words = error.args[0] if error.args and isinstance(error.args[0], bytes) else None
        reason = " ".join((words.decode(errors="replace") if words else str(error)).split())[:300]
        raise NotAModelError(f"{subject} is ONNX as text ({name}), but invalid: {reason}") from None
