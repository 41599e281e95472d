"""Realistic things to feed a model: sentences, photographs and speech."""

from __future__ import annotations

import functools
import importlib.metadata
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download
from PIL import Image, ImageOps
from piper import PiperVoice, SynthesisConfig
from scipy.signal import resample_poly

from benchmarks.engines import Array

SENTENCES = [
    "The quick brown fox jumps over the lazy dog while the farmer watches from his porch.",
    "This film was a complete waste of time.",
    "I loved every minute of it, and the ending was wonderful.",
    "Neural networks can run on an ordinary processor if the kernels are written with care.",
]
IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_DEVIATION = (0.229, 0.224, 0.225)


def packaged(distribution: str, filename: str) -> Path:
    return Path(str(importlib.metadata.distribution(distribution).locate_file(filename)))


def photograph_files() -> list[Path]:
    """scikit-learn's two samples: a palace and a flower."""
    return [
        packaged("scikit-learn", f"sklearn/datasets/images/{n}.jpg") for n in ("china", "flower")
    ]


def photographs(
    mean: tuple[float, ...] = IMAGENET_MEAN, deviation: tuple[float, ...] = IMAGENET_DEVIATION
) -> Array:
    pixels = np.stack([ImageOps.fit(Image.open(file), (224, 224)) for file in photograph_files()])
    return np.ascontiguousarray(
        ((pixels / 255 - mean) / deviation).transpose(0, 3, 1, 2), np.float32
    )


def voice_file(suffix: str = "") -> str:
    name = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
    return hf_hub_download("rhasspy/piper-voices", name + suffix)


@functools.cache
def voice() -> PiperVoice:
    return PiperVoice.load(voice_file(), voice_file(".json"))


def speech() -> Array:
    """The first sentence at 16 kHz, with a second of silence on each side."""
    chunks = voice().synthesize(SENTENCES[0], SynthesisConfig(noise_scale=0, noise_w_scale=0))
    audio = np.concatenate([chunk.audio_float_array for chunk in chunks])
    return np.pad(resample_poly(audio, 320, 441), 16000).astype(np.float32)
