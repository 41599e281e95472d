"""Files as their makers published them, on the Hugging Face hub or in a package."""

from __future__ import annotations

import argparse
import functools
import json
import shutil
from collections.abc import Callable
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

from benchmarks.engines import Feeds
from benchmarks.export import samples


def minilm(path: Path, filename: str = "onnx/model.onnx") -> Feeds:
    repository = "Xenova/all-MiniLM-L6-v2"
    shutil.copyfile(hf_hub_download(repository, filename), path)
    tokenizer = Tokenizer.from_file(hf_hub_download(repository, "tokenizer.json"))
    tokenizer.enable_padding()
    encoded = tokenizer.encode_batch(samples.SENTENCES)
    return {
        "input_ids": np.array([e.ids for e in encoded], np.int64),
        "attention_mask": np.array([e.attention_mask for e in encoded], np.int64),
        "token_type_ids": np.array([e.type_ids for e in encoded], np.int64),
    }


def piper(path: Path) -> Feeds:
    shutil.copyfile(samples.voice_file(), path)
    shutil.copyfile(samples.voice_file(".json"), f"{path}.json")
    voice = samples.voice()
    ids = voice.phonemes_to_ids(voice.phonemize(samples.SENTENCES[0])[0])
    return {
        "input": np.array([ids], np.int64),
        "input_lengths": np.array([len(ids)], np.int64),
        "scales": np.array([0, 1, 0], np.float32),  # Silences the graph's RandomNormalLike.
    }


def kokoro(path: Path) -> Feeds:
    repository = "onnx-community/Kokoro-82M-v1.0-ONNX"
    shutil.copyfile(hf_hub_download(repository, "onnx/model.onnx"), path)
    tokenizer = json.loads(Path(hf_hub_download(repository, "tokenizer.json")).read_bytes())
    vocabulary = tokenizer["model"]["vocab"]
    phonemes = samples.voice().phonemize(samples.SENTENCES[1])[0]
    ids = [vocabulary[phoneme] for phoneme in phonemes if phoneme in vocabulary]
    return {
        "input_ids": np.array([[0, *ids, 0]], np.int64),
        # A made-up style spares the voice files. Most make the waveform explode; this one doesn't.
        "style": -np.random.default_rng(6).normal(0, 0.15, (1, 256)).astype(np.float32),
        "speed": np.ones(1, np.float32),
    }


def magika(path: Path) -> Feeds:
    folder = samples.packaged("magika", "magika/models/standard_v3_3")
    shutil.copyfile(folder / "model.onnx", path)
    files = Path(argparse.__file__), folder / "config.min.json", samples.photograph_files()[0]
    contents = [file.read_bytes().strip() for file in files]
    return {"bytes": np.array([list(c[:1024] + c[-1024:]) for c in contents], np.int32)}


def silero_vad(path: Path) -> Feeds:
    shutil.copyfile(samples.packaged("silero-vad", "silero_vad/data/silero_vad.onnx"), path)
    start, context, window = 25600, 64, 512  # A moment of speech.
    return {
        "input": samples.speech()[None, start - context : start + window],
        "state": np.zeros((2, 1, 128), np.float32),
        "sr": np.array(16000, np.int64),
    }


RECIPES: dict[str, Callable[[Path], Feeds]] = {
    "minilm": minilm,
    "minilm-int8": functools.partial(minilm, filename="onnx/model_quantized.onnx"),
    "piper": piper,
    "kokoro": kokoro,
    "magika": magika,
    "silero-vad": silero_vad,
}
