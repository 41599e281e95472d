"""The memory behind constants, many of which are views of a mapped file."""

from __future__ import annotations

import mmap

import numpy as np
from numpy.lib.array_utils import byte_bounds

from pyonnx.ir.types import Array

WORTH_MAPPING = 1 << 20  # Bytes. Anything smaller is copied, so most sessions outlive their files.
_WORTH_RELEASING = 1 << 16


class FileMap(mmap.mmap):
    """A read-only map of a model's file, whose pages can always be read again."""


def file_map_of(array: Array) -> FileMap | None:
    """The mapped file that `array` views, if it views one."""
    owner: object = array
    while owner is not None and not isinstance(owner, FileMap):
        owner = owner.obj if isinstance(owner, memoryview) else getattr(owner, "base", None)
    return owner


def release_pages(array: Array) -> None:
    """Stop a mapped array from counting as resident memory. It stays valid, and any array will do.

    Call this after packing or copying a weight.
    """
    mapped = file_map_of(array) if array.nbytes >= _WORTH_RELEASING else None
    if mapped is not None and hasattr(mapped, "madvise"):  # Windows has none.
        origin, _ = byte_bounds(np.frombuffer(mapped, np.uint8))
        low, high = byte_bounds(array)
        start = (low - origin) // mmap.PAGESIZE * mmap.PAGESIZE
        mapped.madvise(mmap.MADV_DONTNEED, start, high - origin - start)
