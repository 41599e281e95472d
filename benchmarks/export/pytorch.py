"""Exports from PyTorch. `legacy` is its older exporter at opset 14, as most published files are."""

from __future__ import annotations

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import onnxruntime
import torch
import transformers

from benchmarks.engines import Array, Feeds
from benchmarks.export import samples

Axes: TypeAlias = dict[str, dict[int, str]]  # For each tensor, the names of its free axes.


class Traced(torch.nn.Module):
    """A module called through `call(module, *inputs)`, which gives a tensor or a tuple of them."""

    def __init__(self, model: torch.nn.Module, call: Callable[..., Any]) -> None:
        super().__init__()
        self.model = model
        self.call = call

    def forward(self, *inputs: torch.Tensor) -> Any:
        return self.call(self.model, *inputs)


@torch.no_grad()
def export(path: Path, legacy: bool, module: Traced, example: Feeds, axes: Axes) -> None:
    """`axes` lists the outputs too. The example's free axes must be longer than 1 to stay free."""
    options: dict[str, Any]
    if legacy:
        options = {"dynamo": False, "opset_version": 14, "dynamic_axes": axes}
    else:
        shapes = (tuple(axes[name] for name in example),)
        options = {
            "dynamo": True,
            "external_data": False,
            "verbose": False,
            "dynamic_shapes": shapes,
        }
    inputs = tuple(map(torch.from_numpy, example.values()))
    outputs = [name for name in axes if name not in example]
    torch.onnx.export(
        module.eval(), inputs, path, input_names=list(example), output_names=outputs, **options
    )

    expected = module(*inputs)
    expected = expected[0] if isinstance(expected, tuple) else expected
    (actual,) = onnxruntime.InferenceSession(path).run(outputs[:1], example)
    np.testing.assert_allclose(actual, expected.numpy(), rtol=1e-3, atol=5e-3)


def export_classifier(path: Path, legacy: bool, model: torch.nn.Module, images: Array) -> Feeds:
    axes = {"pixel_values": {0: "batch"}, "logits": {0: "batch"}}
    export(path, legacy, Traced(model, lambda m, x: m(x).logits), {"pixel_values": images}, axes)
    return {"pixel_values": images[:1]}


def resnet50(path: Path, legacy: bool) -> Feeds:
    model = transformers.ResNetForImageClassification.from_pretrained("microsoft/resnet-50")
    return export_classifier(path, legacy, model, samples.photographs())


def vit(path: Path, legacy: bool) -> Feeds:
    model = transformers.ViTForImageClassification.from_pretrained("google/vit-base-patch16-224")
    return export_classifier(path, legacy, model, samples.photographs((0.5,), (0.5,)))


@torch.no_grad()
def mobilenetv2(path: Path, legacy: bool) -> Feeds:
    """Seeded weights, with batch normalisation fitted to photographs to keep activations sane."""
    torch.manual_seed(0)
    config = transformers.MobileNetV2Config(num_labels=1000, tf_padding=False)
    model = transformers.MobileNetV2ForImageClassification(config)
    for layer in model.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum, layer.eps = 1.0, 1e-5
            layer.weight.uniform_(0.5, 1.5)
            layer.bias.normal_(0.5, 0.5)
    images = samples.photographs()
    model.train()(
        torch.from_numpy(np.concatenate([images, images[..., ::-1], images[:, ::-1, ::-1]]))
    )
    return export_classifier(path, legacy, model, images)


def distilbert(path: Path, legacy: bool) -> Feeds:
    repository = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
    tokenizer = transformers.AutoTokenizer.from_pretrained(repository)
    encoded = tokenizer(samples.SENTENCES, padding=True, return_tensors="np")
    feeds = {name: encoded[name] for name in ("input_ids", "attention_mask")}
    axes = {name: {0: "batch", 1: "sequence"} for name in feeds} | {"logits": {0: "batch"}}
    model = transformers.AutoModelForSequenceClassification.from_pretrained(repository)
    export(
        path,
        legacy,
        Traced(model, lambda m, ids, mask: m(ids, attention_mask=mask).logits),
        feeds,
        axes,
    )
    return feeds


def whisper_encoder(path: Path, legacy: bool) -> Feeds:
    repository = "openai/whisper-tiny"
    extractor = transformers.WhisperFeatureExtractor.from_pretrained(repository)
    features = extractor(samples.speech(), sampling_rate=16000, return_tensors="np").input_features
    axes = {"input_features": {0: "batch"}, "last_hidden_state": {0: "batch"}}
    model = transformers.WhisperModel.from_pretrained(repository).encoder
    example = {"input_features": features.repeat(2, axis=0)}
    export(path, legacy, Traced(model, lambda m, x: m(x).last_hidden_state), example, axes)
    return {"input_features": features}


def _decode(model: Any, ids: Any, mask: Any, positions: Any, *past: Any) -> tuple[Any, ...]:
    cache = transformers.DynamicCache()
    for layer, (keys, values) in enumerate(zip(past[::2], past[1::2])):
        cache.update(keys, values, layer)
    result = model(
        ids, attention_mask=mask, position_ids=positions, past_key_values=cache, use_cache=True
    )
    return result.logits, *(part for layer in cache.layers for part in (layer.keys, layer.values))


def decoder(path: Path, legacy: bool, repository: str) -> Feeds:
    """One graph for a prompt and for later tokens, with Optimum's names.

    The feeds are a prompt with an empty past. inputs_decode.npz holds the step after it.
    """
    model = transformers.AutoModelForCausalLM.from_pretrained(repository, dtype=torch.float32)
    config = model.config
    heads = getattr(config, "num_key_value_heads", config.num_attention_heads)
    head_size = config.hidden_size // config.num_attention_heads
    slots = [f"{i}.{kind}" for i in range(config.num_hidden_layers) for kind in ("key", "value")]

    def feed(ids: Array, past: list[Array]) -> Feeds:
        (batch, length), seen = ids.shape, past[0].shape[2]
        return {
            "input_ids": ids,
            "attention_mask": np.ones((batch, seen + length), np.int64),
            "position_ids": np.tile(np.arange(seen, seen + length), (batch, 1)),
            **{f"past_key_values.{slot}": value for slot, value in zip(slots, past)},
        }

    def blank_past(batch: int, length: int) -> list[Array]:
        return [np.zeros((batch, heads, length, head_size), np.float32) for _ in slots]

    axes = {name: {0: "batch", 1: "sequence"} for name in ("input_ids", "position_ids", "logits")}
    axes["attention_mask"] = {0: "batch", 1: "total"}
    axes |= {f"past_key_values.{slot}": {0: "batch", 2: "past"} for slot in slots}
    axes |= {f"present.{slot}": {0: "batch", 2: "total"} for slot in slots}
    tokenizer = transformers.AutoTokenizer.from_pretrained(repository)
    ids = tokenizer(
        f"{samples.SENTENCES[3]} The capital of France is", return_tensors="np"
    ).input_ids
    export(
        path,
        legacy,
        Traced(model, _decode),
        feed(ids[:, :5].repeat(2, axis=0), blank_past(2, 7)),
        axes,
    )

    # The graph must also be right for shapes that the trace never saw.
    session, prompt = onnxruntime.InferenceSession(path), feed(ids, blank_past(1, 0))
    logits, *present = session.run(None, prompt)
    step = feed(logits[:, -1:].argmax(-1), present)
    with torch.no_grad():
        expected = model(torch.from_numpy(np.hstack([ids, step["input_ids"]]))).logits.numpy()
    np.testing.assert_allclose(
        np.hstack([logits, *session.run(["logits"], step)]), expected, atol=5e-3
    )
    np.savez(path.with_name("inputs_decode.npz"), **step)
    return prompt


RECIPES: dict[str, Callable[..., Feeds]] = {
    "resnet50": resnet50,
    "mobilenetv2": mobilenetv2,
    "vit": vit,
    "distilbert": distilbert,
    "whisper-enc": whisper_encoder,
    "distilgpt2": functools.partial(decoder, repository="distilbert/distilgpt2"),
    "smollm2": functools.partial(decoder, repository="HuggingFaceTB/SmolLM2-135M-Instruct"),
}
