"""The graphs and the settings in a folder from Optimum, transformers.js or onnxruntime-genai."""

from __future__ import annotations

import json
import math
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from pyonnx.errors import FileError, InputError, ModelError
from pyonnx.generation.phases import Phases
from pyonnx.generation.rules import MOST_LENGTH_PENALTY, Rules

_GENAI = "genai_config.json"
_ENCODER, _FIRST, _LATER = "encoder_model", "decoder_model", "decoder_with_past_model"
_DECODERS = ("decoder_model_merged", "model", _LATER, _FIRST)  # The first that is there is taken.
_CONTEXTS = ("context_length", "max_target_positions", "max_position_embeddings", "n_positions")
_TRAINED_LENGTH = "original_max_position_embeddings"


class Graphs(NamedTuple):
    encoder: Path | None
    first: Path | None  # Starts the cache, if the decoder can't.
    decoder: Path


class Config:
    """A folder's settings. Each file overrides the one before it."""

    def __init__(self, folder: Path) -> None:
        self._values: dict[str, tuple[Any, Path]] = {}
        for name in ("config.json", "generation_config.json", _GENAI):
            path = folder / name
            if not path.exists() and folder.absolute().name == "onnx":
                path = folder.absolute().parent / name
            whole = _read(path)
            parts = ["model", "search"] if name == _GENAI else ["text_config", "decoder"]
            for part in (*map(whole.get, parts), whole):
                if isinstance(part, dict):
                    self._values |= {k: (v, path) for k, v in part.items() if v is not None}

    def get(self, name: str, convert: Callable[[Any], Any], default: Any = None) -> Any:
        if name not in self._values:
            return default
        value, path = self._values[name]
        try:
            return convert(value)
        except (TypeError, ValueError, OverflowError):
            raise ModelError(f"{path} has an invalid {name}: {value!r:.80}") from None

    def filename(self, part: str) -> str | None:
        """That of onnxruntime-genai's "encoder" or "decoder"."""
        value, path = self._values.get(part, (None, Path()))
        name = value.get("filename") if isinstance(value, dict) and path.name == _GENAI else None
        return name if name and isinstance(name, str) else None

    @property
    def context(self) -> int | None:
        limits = (self.get(name, int, 0) for name in _CONTEXTS)
        return next((limit for limit in limits if limit > 0), None)

    def phases(self) -> Phases:
        """Those that transformers gives the model, and so an export may have."""
        scaling = self.get("rope_parameters", dict, {}) | self.get("rope_scaling", dict, {})
        kind = scaling.get("rope_type") or scaling.get("type")
        longest = self.get("max_position_embeddings", int, 0)
        if kind == "dynamic":
            return Phases(steady_until=longest)
        if kind not in ("longrope", "su"):
            return Phases()
        stated = self.get(_TRAINED_LENGTH, int), scaling.get(_TRAINED_LENGTH)
        return Phases([length for length in stated if isinstance(length, int)] or [longest])

    def start_token(self, has_encoder: bool) -> int | None:
        names = ["decoder_start_token_id"] * has_encoder + ["bos_token_id"]
        tokens = (self.get(name, int, -1) for name in names)
        return next((token for token in tokens if token >= 0), None)

    def rules(self) -> Rules:
        stops = self.get("eos_token_id", _tokens, [])
        bad_words = self.get("bad_words_ids", lambda words: list(map(_tokens, words)), [])
        forced = self.get("forced_decoder_ids", _forced, {})
        forced.update(zip([1], self.get("forced_bos_token_id", _tokens, [])))
        return Rules(
            stop_tokens=frozenset(stops),
            repetition_penalty=self.get("repetition_penalty", _positive, 1.0),
            no_repeat_ngram_size=max(self.get("no_repeat_ngram_size", int, 0), 0),
            bad_words=[words for words in bad_words if words[1:] or set(words) - set(stops)],
            min_length=self.get("min_length", int, 0),
            min_new_tokens=self.get("min_new_tokens", int, 0),
            forced=forced,
            forced_last=self.get("forced_eos_token_id", _tokens, []),
            suppressed=self.get("suppress_tokens", _tokens, []),
            suppressed_first=self.get("begin_suppress_tokens", _tokens, []),
            renormalize=self.get("renormalize_logits", bool, False),
            length_penalty=self.get("length_penalty", _length_penalty, 1.0),
            early_stopping=self.get(
                "early_stopping", lambda x: x if x == "never" else bool(x), False
            ),
        )


def _read(path: Path) -> dict[str, Any]:
    try:
        values = json.loads(path.read_bytes())
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except OSError as error:
        raise FileError(f"can't read {path}: {error.strerror}") from error
    except (ValueError, RecursionError) as error:
        raise ModelError(f"{path} is not valid JSON ({error}); download it again") from error
    if not isinstance(values, dict):
        raise ModelError(f"{path} should hold a JSON object")
    return values


def _tokens(value: Any) -> list[int]:
    """Negative ids stand for none."""
    tokens = value if isinstance(value, list) else [value]
    if not all(type(token) is int and token < 2**31 for token in tokens):
        raise ValueError
    return [token for token in tokens if token >= 0]


def _forced(pairs: Any) -> dict[int, int]:
    return {int(at): token for at, given in pairs if given is not None for token in _tokens(given)}


def _positive(value: Any) -> float:
    if not 0 < float(value) < math.inf:
        raise ValueError
    return float(value)


def _length_penalty(value: Any) -> float:
    if not abs(float(value)) <= MOST_LENGTH_PENALTY:
        raise ValueError
    return float(value)


def find_graphs(folder: Path, config: Config, variant: str | None) -> Graphs:
    if not folder.is_dir():
        found = "is a file" if folder.exists() else "doesn't exist"
        raise FileError(
            f"{folder} {found}; give the folder that holds the model and its config.json"
        )
    if not isinstance(variant, str | None):
        raise InputError(f"variant must be a name such as 'q4', not {variant!r}")
    ending = f"_{variant}.onnx" if variant else ".onnx"
    if not variant and (decoder := config.filename("decoder")):
        encoder = config.filename("encoder")
        return Graphs(
            _needed(folder / encoder) if encoder else None, None, _needed(folder / decoder)
        )
    places = folder, folder / "onnx"
    paths = (place / f"{stem}{ending}" for place in places for stem in _DECODERS)
    path = next((path for path in paths if path.is_file()), None)
    if path is None:
        present = [str(one.relative_to(folder)) for place in places for one in place.glob("*.onnx")]
        hint = f"; it has {', '.join(sorted(present))}, whose endings variant= chooses among"
        raise FileError(
            f"neither {folder} nor its onnx folder has model{ending}, {_DECODERS[0]}{ending} or "
            f"{_LATER}{ending}{hint if present else '; export the model to ONNX first'}"
        )
    beside = {stem: path.with_name(f"{stem}{ending}") for stem in (_ENCODER, _FIRST, _LATER)}
    is_split = path in (beside[_FIRST], beside[_LATER])
    has_encoder = config.get("is_encoder_decoder", bool) or beside[_ENCODER].exists()
    return Graphs(
        _needed(beside[_ENCODER]) if has_encoder else None,
        _needed(beside[_FIRST]) if is_split else None,
        _needed(beside[_LATER]) if is_split else path,
    )


def _needed(path: Path) -> Path:
    if not path.is_file():
        raise FileError(f"the model needs {path}, which is missing; download or export it too")
    return path
