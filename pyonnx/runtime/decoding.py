"""Running a language model again and again over a cache that grows in place."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from pyonnx.errors import ModelError, OutOfMemoryError
from pyonnx.ir import Array
from pyonnx.kernels._cache import CachePool
from pyonnx.kernels._frame import Frame
from pyonnx.runtime.executor import Executor
from pyonnx.runtime.program import Program
from pyonnx.runtime.threads import CORES

_SPARE_TOKENS = 256


class CacheTensor(NamedTuple):
    past: int  # Among the model's inputs,
    present: int  # and among its outputs.
    empty: Array
    axis: int  # The one that counts tokens.


class CachedExecutor(Executor):
    """Serves one sequence of at most `longest` tokens. `fed` lists the inputs besides the cache."""

    pool: CachePool

    def __init__(
        self,
        program: Program,
        fed: Sequence[int],
        cache: Sequence[CacheTensor],
        logits: int,
        longest: int,
    ) -> None:
        self.pool = CachePool([one.empty for one in cache], [one.axis for one in cache])
        self._program, self._longest, self._capacity = program, longest, 0
        self._inputs = tuple(program.inputs[i] for i in (*fed, *(one.past for one in cache)))
        self._presents = tuple(program.outputs[one.present] for one in cache)
        self._logits = program.outputs[logits]

    def advance(self, feeds: Sequence[Array], length: int, threads: int) -> Array:
        """The logits of a run that brings the cache to `length` tokens; maybe only the last row."""
        try:
            if length > self._capacity:
                self._capacity = min(2 * length + _SPARE_TOKENS, self._longest)
                self.pool.reserve(self._capacity)
            CORES.enter(self.pool, threads)
            return self._run(feeds)
        except OutOfMemoryError:
            raise
        except MemoryError as error:
            raise OutOfMemoryError(
                f"a cache of {self._capacity} tokens is too large to allocate"
            ) from error
        finally:
            CORES.leave(self.pool)
            self.pool.recycle()

    def _run(self, feeds: Sequence[Array]) -> Array:
        frame = Frame(self._program.plan, self.pool)
        try:
            frame.store(self._inputs, [*feeds, *self.pool.pasts()])
            self.walk(self._program, frame)
            logits, _ = frame.take(self._logits)
            try:
                self.pool.keep(frame.load(self._presents))
            except ValueError as error:
                raise ModelError(f"the model's cache can't be fed back: {error}") from error
            return logits
        finally:
            frame.close()
