"""onnxruntime's InferenceSession, over ours."""

from __future__ import annotations

import contextlib
import dataclasses
import os
import sys
import threading
import time
import weakref
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import pyonnx
from pyonnx import formats, session
from pyonnx.compat.binding import IOBinding
from pyonnx.compat.devices import OrtDevice, OrtEpDevice, OrtMemoryInfo, cpu_memory
from pyonnx.compat.exceptions import ModelLoadCanceled, translate
from pyonnx.compat.options import (
    PRECISION_VARIABLE,
    GraphOptimizationLevel,
    RunOptions,
    SessionOptions,
)
from pyonnx.compat.overrides import overridden
from pyonnx.compat.providers import Providers, device_for, providers_on
from pyonnx.compat.runner import Runner
from pyonnx.compat.trace import Trace
from pyonnx.compat.values import OrtValue, OrtValueVector
from pyonnx.engine import Engine
from pyonnx.errors import Error, InputError
from pyonnx.formats.overwriting import check_outputs
from pyonnx.metadata import ModelMetadata, ValueInfo, describe_port
from pyonnx.passes.precision import PRECISIONS
from pyonnx.runtime import Profiler

_LEVELS = {
    GraphOptimizationLevel.ORT_DISABLE_ALL: "none",
    GraphOptimizationLevel.ORT_ENABLE_BASIC: "basic",
}


class InferenceSession:
    """Applications subclass this and read its private names, so those are onnxruntime's.

    Only `_pyonnx` and `_tracing` are ours. Helpers are functions, which no subclass can override.
    """

    _providers: list[str]
    _provider_options: dict[str, dict[str, str]]

    def __init__(
        self,
        path_or_bytes: str | bytes | os.PathLike[str],
        sess_options: SessionOptions | None = None,
        providers: Providers = None,
        provider_options: Sequence[Mapping[str, Any]] | None = None,
        **kwargs: Any,
    ) -> None:
        if not isinstance(path_or_bytes, str | bytes | os.PathLike):
            raise TypeError(f"Unable to load from type '{type(path_or_bytes)}'")
        source = os.fspath(path_or_bytes)
        self._model_path = source if isinstance(source, str) else None
        self._model_bytes = source if isinstance(source, bytes) else None
        self._sess_options = options = sess_options or SessionOptions()
        device = device_for(providers or options.providers, provider_options)
        _note_device(self, device)

        trace = Trace(options.profile_file_prefix) if options.enable_profiling else None
        self._profiling_start_time_ns = time.time_ns() if trace else 0
        try:
            with trace.span("session_initialization") if trace else contextlib.nullcontext():
                loaded = _load(source, options, device)
        except Error as error:
            raise translate(error) from error
        self._pyonnx = Runner(session.engine_of(loaded))
        self._inputs_meta = loaded.get_inputs()
        self._outputs_meta = list(map(describe_port, self._pyonnx.engine.inferred_outputs))
        self._overridable_initializers = loaded.get_overridable_initializers()
        self._model_meta = loaded.get_modelmeta()
        # A trace that is never ended is written when the session goes.
        self._tracing = trace and (trace, weakref.finalize(self, trace.write))

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        run_options: RunOptions | None = None,
    ) -> list[Any]:
        try:
            return _run(self, output_names, input_feed, run_options)
        except Error as error:
            _require_inputs(self, input_feed)
            raise translate(error) from error

    def run_async(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        callback: Callable[[list[Any], Any, str], object],
        user_data: Any,
        run_options: RunOptions | None = None,
    ) -> None:
        """Another thread calls `callback(outputs, user_data, error)`; the error is "" if none."""
        _require_inputs(self, input_feed)
        feeds = dict(input_feed)

        def work() -> None:
            try:
                outputs, fault = InferenceSession.run(self, output_names, feeds, run_options), ""
            except Exception as error:
                outputs, fault = [], str(error) or repr(error)
            callback(outputs, user_data, fault)

        if sys.platform == "emscripten":  # It has no threads, and always has an event loop.
            import asyncio

            asyncio.get_running_loop().call_soon(work)
        else:
            threading.Thread(target=work, name="pyonnx run_async").start()

    def run_with_ort_values(
        self,
        output_names: Sequence[str] | None,
        input_dict_ort_values: Mapping[str, OrtValue],
        run_options: RunOptions | None = None,
    ) -> list[OrtValue]:
        results = InferenceSession.run(self, output_names, input_dict_ort_values, run_options)
        return list(map(OrtValue, results))

    def run_with_ortvaluevector(
        self,
        run_options: RunOptions | None,
        feed_names: Sequence[str],
        feeds: OrtValueVector,
        fetch_names: Sequence[str],
        fetches: OrtValueVector,
        fetch_devices: Sequence[OrtDevice],
    ) -> None:
        binding = IOBinding(self)
        binding.feeds.update(zip(feed_names, feeds, strict=True))
        places = fetches or [OrtValue(None) for _ in fetch_names]
        binding.outputs.update(zip(fetch_names, places, strict=True))
        InferenceSession.run_with_iobinding(self, binding, run_options)
        fetches[:] = binding.get_outputs()

    create_ortvalue_from_shape_and_type = OrtValue.ortvalue_from_shape_and_type

    def io_binding(self) -> IOBinding:
        return IOBinding(self)

    def run_with_iobinding(
        self, iobinding: IOBinding, run_options: RunOptions | None = None
    ) -> None:
        names = list(iobinding.outputs)
        if not names:
            raise RuntimeError("Error in execution: At least one output should be requested.")
        try:
            iobinding.store(_run(self, names, iobinding.feeds, run_options))
        except Error as error:
            raise RuntimeError(f"Error in execution: {error}") from error

    def get_inputs(self) -> list[ValueInfo]:
        return list(self._inputs_meta)

    def get_outputs(self) -> list[ValueInfo]:
        return list(self._outputs_meta)

    def get_overridable_initializers(self) -> list[ValueInfo]:
        return list(self._overridable_initializers)

    def get_modelmeta(self) -> ModelMetadata:
        return self._model_meta

    def get_input_memory_infos(self) -> list[OrtMemoryInfo]:
        return [cpu_memory() for _ in self._inputs_meta]

    def get_output_memory_infos(self) -> list[OrtMemoryInfo]:
        return [cpu_memory() for _ in self._outputs_meta]

    def get_input_epdevices(self) -> list[OrtEpDevice]:
        return [OrtEpDevice() for _ in self._inputs_meta]

    def get_session_options(self) -> SessionOptions:
        return self._sess_options

    def get_providers(self) -> list[str]:
        return list(self._providers)

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        return {name: {} for name in self._providers}

    def set_providers(
        self,
        providers: Providers = None,
        provider_options: Sequence[Mapping[str, Any]] | None = None,
    ) -> None:
        """Another device needs the model to be loaded anew."""
        device, engine = device_for(providers, provider_options), self._pyonnx.engine
        if device != engine.settings.device:
            settings = dataclasses.replace(engine.settings, device=device)
            try:
                self._pyonnx = Runner(Engine(engine.origin, settings, None))
            except Error as error:
                raise translate(error) from error
            _note_device(self, device)

    def enable_fallback(self) -> None:
        """Nodes that the GPU lacks always run on the CPU."""

    disable_fallback = enable_fallback

    def get_tuning_results(self) -> list[Any]:
        return []

    def set_tuning_results(self, results: Sequence[Any], *, error_on_invalid: bool = False) -> None:
        """Only other providers are tuned."""

    def set_ep_dynamic_options(self, options: Mapping[str, str]) -> None:
        """The CPU has none."""

    def release_captured_graph(self, graph_annotation_id: int = 0) -> None:
        """Only other providers capture graphs."""

    def get_profiling_start_time_ns(self) -> int:
        return self._profiling_start_time_ns

    def end_profiling(self) -> str:
        """Write the trace and give its path, or "" if none is being recorded."""
        if not self._tracing:
            return ""
        (trace, write), self._tracing = self._tracing, None
        write()
        return trace.path


def _note_device(owner: InferenceSession, device: str) -> None:
    owner._providers = providers_on(device)
    owner._provider_options = owner.get_provider_options()


def _load(
    path_or_bytes: str | bytes, options: SessionOptions, device: str
) -> session.InferenceSession:
    source = overridden(path_or_bytes, options)
    loaded = session.InferenceSession(
        source,
        device=device,
        threads=options.intra_op_num_threads if options.intra_op_num_threads > 0 else None,
        optimize=_LEVELS.get(options.graph_optimization_level, "all"),
        precision=_precision(),
    )
    if options.load_cancelled:
        raise ModelLoadCanceled("loading was cancelled by set_load_cancellation_flag")
    if options.optimized_model_filepath:
        check_outputs([options.optimized_model_filepath], source, in_place=True)
        formats.save(pyonnx.optimize(source), options.optimized_model_filepath)
    return loaded


def _precision() -> str:
    name = os.environ.get(PRECISION_VARIABLE, "").strip().lower() or "fp32"
    if name not in PRECISIONS:
        raise InputError(
            f"{PRECISION_VARIABLE} is {name!r}, but must be one of {', '.join(PRECISIONS)}"
        )
    return name


def _run(
    owner: InferenceSession,
    names: Sequence[str] | None,
    feeds: Mapping[str, Any],
    options: RunOptions | None,
) -> list[Any]:
    cancellation = options.cancellation if options else None
    if not (tracing := owner._tracing):
        return owner._pyonnx.run(names, feeds, cancellation)
    profiler = Profiler(owner._pyonnx.engine.backend)
    with tracing[0].span("model_run", profiler.steps):
        return owner._pyonnx.run(names, feeds, cancellation, profiler)


def _require_inputs(owner: InferenceSession, feeds: Mapping[str, Any]) -> None:
    required = (port for port in owner._inputs_meta if not port.type.startswith("optional"))
    if missing := [port.name for port in required if port.name not in feeds]:
        raise ValueError(
            f"Required inputs ({missing}) are missing from input feed ({list(feeds)})."
        ) from None
