"""A loaded model: joins formats, passes and runtime."""

from __future__ import annotations

import contextlib
import functools
import gc
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from pyonnx.errors import InputError
from pyonnx.formats import Key, ModelSource, read_model
from pyonnx.ir import Model
from pyonnx.metadata import ModelMetadata, ValueInfo, describe_model, describe_port
from pyonnx.passes.outputs import freeze_defaults, select_outputs
from pyonnx.passes.pipeline import pass_names, run_pipeline
from pyonnx.passes.precision import Narrowing, Precision, checked_precision
from pyonnx.passes.upgrade import upgrade
from pyonnx.runtime import (
    Executor,
    Profile,
    Profiler,
    Program,
    Target,
    algorithm_names,
    compile_graph,
)
from pyonnx.runtime.feeds import FeedChecker
from pyonnx.runtime.threads import CORES, default_threads

_MOST_THREADS = 1024
_PROFILED_RUNS = 5


class _Compiled(NamedTuple):
    program: Program
    check: FeedChecker


class InferenceSession:
    """An ONNX model, ready to run. Any number of threads may call it at once.

    Args:
        model: A path, bytes, a binary file or an `onnx.ModelProto`.
        threads: How many threads a run may use. By default, one for each physical core that the
            process may use, or `OMP_NUM_THREADS`. Results don't depend on it.
        optimize: "all", "basic" (no fusions) or "none".
        disable: Names of passes, kernels or fast algorithms to leave out.
        precision: "fp32", or "fp16", "bf16" or "int8" to store and multiply in narrower types.
        keep_float32: Names of nodes, and operator types, that `precision` leaves alone.
        outputs: Values to compute instead of the graph's outputs; inner ones too.
        key: For an encrypted model: 32 bytes, their hex or base64, or the `Path` of a key file.
        mmap: Whether weights are read in place from the file, which must then stay unchanged.
    """

    def __init__(
        self,
        model: ModelSource,
        *,
        threads: int | None = None,
        optimize: str = "all",
        disable: Iterable[str] = (),
        precision: str = "fp32",
        keep_float32: Iterable[str] = (),
        outputs: Sequence[str] | None = None,
        key: Key | None = None,
        mmap: bool = True,
    ) -> None:
        self._threads = _checked_threads(threads)
        self._executors: list[Executor] = []
        prepare = functools.partial(
            _compile,
            precision=checked_precision(precision, keep_float32),
            level=optimize,
            disabled=_checked_names(disable),
            threads=self._threads,
        )
        with _collector_paused():
            read = _reader(model, mmap, outputs, key)
            loaded, declared = read()
            self._inputs = [port for port in loaded.inputs if port.name not in loaded.defaults]
            self._outputs = loaded.outputs
            self._metadata = describe_model(loaded)
            self._output_index = {port.name: i for i, port in enumerate(loaded.outputs)}

            # An input with a default is nearly always a weight, and worth treating as a constant.
            # The first feed that overrides one compiles a second program that doesn't.
            self._overridable = frozenset(loaded.defaults)
            if self._overridable:
                self._general = functools.cache(functools.partial(prepare, *read()))
                freeze_defaults(loaded)
            self._usual = prepare(loaded, declared)

    def run(self, output_names: Sequence[str] | None, feeds: Mapping[str, Any]) -> list[Any]:
        """The named outputs, or all of them for None or []. The results belong to the caller."""
        wanted = self._indices(output_names) if output_names else range(len(self._outputs))
        try:
            executor = self._executors.pop()
        except IndexError:
            executor = Executor()
        try:
            return self._run(executor, feeds, wanted)
        finally:
            if executor.pool.recycle():
                self._executors.append(executor)

    def __call__(self, /, **feeds: Any) -> dict[str, Any]:
        """All outputs, by name."""
        return {port.name: value for port, value in zip(self._outputs, self.run(None, feeds))}

    def profile(self, feeds: Mapping[str, Any]) -> Profile:
        """The time, kernel, shapes and arithmetic of each step, in the fastest of a few runs."""
        profiler, profiles = Profiler(), []
        for _ in range(_PROFILED_RUNS):
            profiler.steps = []
            self._run(profiler, feeds, ())
            profiler.pool.recycle()
            profiles.append(Profile(profiler.steps))
        return min(profiles, key=lambda profile: profile.seconds)

    def get_inputs(self) -> list[ValueInfo]:
        """The inputs that have no default."""
        return [describe_port(port) for port in self._inputs]

    def get_outputs(self) -> list[ValueInfo]:
        return [describe_port(port) for port in self._outputs]

    def get_modelmeta(self) -> ModelMetadata:
        return self._metadata

    def _run(
        self, executor: Executor, feeds: Mapping[str, Any], wanted: Sequence[int]
    ) -> list[Any]:
        if not isinstance(feeds, dict | Mapping):
            raise InputError(
                f"feeds must be a dict from input names to arrays, not a {type(feeds).__name__}"
            )
        program, check = self._usual if self._overridable.isdisjoint(feeds) else self._general()
        inputs = check(feeds)
        try:
            CORES.running.add(executor)
            executor.pool.threads = CORES.share(self._threads)
            return executor.run(program, inputs, wanted)
        finally:
            CORES.running.discard(executor)

    def _indices(self, names: Sequence[str]) -> list[int]:
        if isinstance(names, str | Mapping):
            raise InputError(
                f"output_names must be a list of names or None, not a {type(names).__name__}"
            )
        if unknown := [name for name in names if name not in self._output_index]:
            raise InputError(
                f"the model has no output {', '.join(map(repr, unknown))}; "
                f"it gives {', '.join(map(repr, self._output_index))}"
            )
        return [self._output_index[name] for name in names]


def _reader(
    source: ModelSource, mmap: bool, outputs: Sequence[str] | None, key: Key | None
) -> Callable[[], tuple[Model, list[str]]]:
    """A function that gives the model, and the names of all the inputs that its file declares."""
    start = source.tell() if hasattr(source, "seekable") and source.seekable() else None
    if start is None and hasattr(source, "read"):
        source = source.read()

    def read() -> tuple[Model, list[str]]:
        if start is not None:
            source.seek(start, os.SEEK_SET)  # type: ignore[union-attr]
        model = read_model(source, mmap=mmap, keep_unread=outputs is not None, key=key)
        declared = [port.name for port in model.inputs]
        if outputs is not None:
            select_outputs(model, outputs)
        return model, declared

    return read


def _compile(
    model: Model,
    declared: list[str],
    level: str,
    disabled: frozenset[str],
    threads: int,
    precision: Precision,
) -> _Compiled:
    narrowing = Narrowing(model.graph, precision)
    upgrade(model)
    run_pipeline(model, level, disabled)
    narrowing.apply(model.graph)
    program = compile_graph(model.graph, Target(disabled, CORES.share(threads)))
    return _Compiled(program, FeedChecker(model.inputs, model.defaults, declared))


@contextlib.contextmanager
def _collector_paused() -> Iterator[None]:
    """Loading makes many objects and little garbage; scanning them would double its time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def _checked_threads(threads: int | None) -> int:
    if threads is None:
        return min(default_threads(), _MOST_THREADS)
    if not isinstance(threads, int) or not 1 <= threads <= _MOST_THREADS:
        raise InputError(f"threads must be None or from 1 to {_MOST_THREADS}, not {threads!r}")
    return threads


def _checked_names(disable: Iterable[str]) -> frozenset[str]:
    names = frozenset([disable] if isinstance(disable, str) else disable)
    known = [*pass_names(), *algorithm_names()] if names else []
    if unknown := names.difference(known):
        raise InputError(
            f"disable has {', '.join(sorted(map(repr, unknown)))}, "
            f"but takes only these names: {', '.join(known)}"
        )
    return names
