"""Which device a list of onnxruntime's providers asks for."""

from __future__ import annotations

import warnings
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import pyonnx
from pyonnx.compat.devices import PROVIDER

Providers: TypeAlias = Sequence[str | tuple[str, Mapping[str, Any]]] | None

GPU_PROVIDER = "WebGpuExecutionProvider"


def get_available_providers() -> list[str]:
    """The GPU's is first, if `wgpu` is installed and finds hardware."""
    has_gpu = any(device.kind not in ("cpu", "software") for device in pyonnx.devices())
    return providers_on("gpu" if has_gpu else "cpu")


def providers_on(device: str) -> list[str]:
    return [PROVIDER] if device == "cpu" else [GPU_PROVIDER, PROVIDER]


def device_for(providers: Providers, options: Sequence[Mapping[str, Any]] | None) -> str:
    """That of the first provider that is available. The GPU's option "adapter" names one."""
    chosen = []
    for index, provider in enumerate(
        [providers] if isinstance(providers, str) else providers or ()
    ):
        given = options[index] if options and index < len(options) else {}
        name, given = (provider, given) if isinstance(provider, str) else provider
        if name == PROVIDER:
            chosen.append("cpu")
        elif name == GPU_PROVIDER and given.get("adapter"):
            chosen.append(f"gpu:{given['adapter']}")
        elif name in (available := get_available_providers()):
            chosen.append("gpu")
        else:
            warnings.warn(
                f"Specified provider '{name}' is not in available provider names. "
                f"Available providers: '{', '.join(available)}'",
                stacklevel=3,
            )
    return chosen[0] if chosen else "cpu"
