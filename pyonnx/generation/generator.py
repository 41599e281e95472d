"""The public faces of generation: `Generator` for a folder, and `generate` for a session."""

from __future__ import annotations

import contextlib
import dataclasses
import os
from collections import abc, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, SupportsIndex, TypeAlias

from pyonnx.engine import Engine
from pyonnx.errors import FileError, InputError, UnsupportedError
from pyonnx.generation import loop
from pyonnx.generation.arguments import check_context, checked_count, checked_number, token_ids
from pyonnx.generation.beams import BeamSearch
from pyonnx.generation.encoder import Encoder
from pyonnx.generation.folder import Config, Graphs, find_graphs
from pyonnx.generation.model import LanguageModel
from pyonnx.generation.rules import MOST_LENGTH_PENALTY, Rules
from pyonnx.generation.sampling import Sampler, SingleSearch
from pyonnx.ir import Array
from pyonnx.runtime.sharing import sharing_weights
from pyonnx.session import InferenceSession, engine_of

Tokens: TypeAlias = Iterable[SupportsIndex]
Feeds: TypeAlias = Mapping[str, Any]

_MOST_SEQUENCES = 64  # In one pass. More would add to the memory, but not to the speed.
_LONG_INPUT = 4096  # Bytes of one prompt's encoder inputs: those of 256 tokens and their mask.


class Generator:
    """A language model's folder, ready to generate. Any number of threads may call it at once.

    Args:
        folder: As Optimum, transformers.js or onnxruntime-genai writes it.
        variant: Chooses among its graphs: "q4" for `model_q4.onnx`.
        reuse_bytes: The largest cache that is kept for the next call to reuse; 0 keeps none.
        session_options: As for `InferenceSession`.

    Attributes:
        context: The most tokens that the decoder can read, if that is known.
        start_token: What a prompt of None stands for, if the folder has one.
        stop_tokens: The folder's end tokens.
        encoder_input_names: Those that `encoder_inputs` has; none for a model without an encoder.
    """

    def __init__(
        self,
        folder: str | os.PathLike[str],
        *,
        variant: str | None = None,
        reuse_bytes: int = 1 << 30,
        **session_options: Any,
    ) -> None:
        if not isinstance(folder, str | os.PathLike):
            raise InputError(f"folder must be a path, not a {type(folder).__name__}")
        reuse_bytes = checked_count("reuse_bytes", reuse_bytes, least=0)
        self._folder = Path(folder)
        config = Config(self._folder)
        self._rules = config.rules()
        graphs = find_graphs(self._folder, config, variant)
        encoder, first, later = _load(graphs, session_options)
        assert later is not None
        self._encoder = Encoder(encoder, [later, first or later]) if encoder else None
        encoded = self._encoder.gives if self._encoder else ()
        self._model = LanguageModel(later, first, encoded, config.phases())
        self._prefix = loop.Prefix(0 if encoder or self._model.rows_interact else reuse_bytes)
        self.context = min(filter(None, (self._model.context, config.context)), default=None)
        self.start_token = config.start_token(has_encoder=encoder is not None)
        self.stop_tokens = tuple(sorted(self._rules.stop_tokens))
        self.encoder_input_names = tuple(port.name for port in encoder.inputs) if encoder else ()

    def stream(
        self,
        prompt_ids: Tokens | None = None,
        *,
        max_new_tokens: int,
        encoder_inputs: Feeds | None = None,
        stop_tokens: Tokens | None = None,
        temperature: float | None = None,
        top_k: int | None = None,
        top_p: float | None = None,
        repetition_penalty: float | None = None,
        seed: int | None = None,
    ) -> abc.Generator[int, None, None]:
        """Yield the tokens that follow the prompt, each as soon as it is made.

        Arguments are checked at the call. Those not listed here are as for `pyonnx.generate`.

        Args:
            prompt_ids: The decoder's first tokens; None is the folder's start token.
            encoder_inputs: The encoder's feeds, if the model has one.
            stop_tokens: None means the folder's, and `()` none.
            repetition_penalty: None means the folder's.
        """
        rules = _rules(self._rules, self._model, max_new_tokens, stop_tokens, repetition_penalty)
        prompt = self._prompt("prompt_ids", prompt_ids, rules)
        feeds = self._feeds(encoder_inputs, 1)
        search = SingleSearch(prompt, rules, Sampler(temperature, top_k, top_p, seed))
        return _stream(search, self._run([search], rules, feeds, [0]))

    def batch(
        self,
        prompts: Iterable[Tokens | None] | None = None,
        *,
        max_new_tokens: int,
        encoder_inputs: Feeds | Sequence[Feeds] | None = None,
        num_beams: int = 1,
        length_penalty: float | None = None,
        early_stopping: bool | str | None = None,
        stop_tokens: Tokens | None = None,
        temperature: float | None = None,
        top_k: int | None = None,
        top_p: float | None = None,
        repetition_penalty: float | None = None,
        seed: int | None = None,
    ) -> list[list[int]]:
        """For each prompt, the tokens that it would get alone. Other arguments are `stream`'s.

        Args:
            prompts: Of any lengths, without padding. None starts one for each encoder input.
            encoder_inputs: Feeds with a row for each prompt, or a list with the feeds of each.
            num_beams: Above 1, search this many sequences for the likeliest.
            length_penalty: A finished beam's score is divided by its length to this power.
            early_stopping: True ends at `num_beams` finished beams; False when a better one is
                unlikely, and "never" when it is impossible. For these two, None is the folder's.
        """
        rules = _rules(self._rules, self._model, max_new_tokens, stop_tokens, repetition_penalty)
        rules = _beam_rules(rules, length_penalty, early_stopping)
        beams = checked_count("num_beams", num_beams, least=1)
        if Sampler(temperature, top_k, top_p, seed).temperature and beams > 1:
            raise InputError(
                "beams don't sample: leave out num_beams, or temperature, top_k and top_p"
            )
        if beams > 1 and not self._model.takes_batches:
            raise UnsupportedError(
                "num_beams needs a decoder that was exported with a free batch size"
            )
        if not isinstance(prompts, Iterable | None) or (prompts is None and not self._encoder):
            raise InputError(f"prompts must be a list of lists of token ids, not {prompts!r}")
        listed = None if prompts is None else list(prompts)
        if listed is not None and not listed:
            return []
        feeds = self._feeds(encoder_inputs, None if listed is None else len(listed))
        checked = [
            self._prompt(f"prompts[{index}]", prompt, rules)
            for index, prompt in enumerate(listed or [None] * _rows(feeds))
        ]
        searches: list[loop.Search] = [
            BeamSearch(prompt, rules, beams)
            if beams > 1
            else SingleSearch(prompt, rules, Sampler(temperature, top_k, top_p, seed))
            for prompt in checked
        ]
        size = self._prompts_at_once(feeds, beams)
        for rows in self._groups(checked, rules.max_new_tokens, size):
            for _ in self._run([searches[row] for row in rows], rules, feeds, rows):
                pass
        return [search.result for search in searches]

    def _groups(self, prompts: list[list[int]], count: int, size: int) -> Iterator[list[int]]:
        """The indices of prompts that share their passes, at most `size` of them at a time."""
        companies = defaultdict(list)
        for index in sorted(range(len(prompts)), key=lambda index: len(prompts[index])):
            companies[self._model.phases.company(len(prompts[index]), count)].append(index)
        for rows in companies.values():
            yield from (rows[start : start + size] for start in range(0, len(rows), size))

    def _prompts_at_once(self, feeds: Mapping[str, Array], beams: int) -> int:
        """One prompt's beams share the encoder's keys, but those of several need copies."""
        is_long = sum(array[0].nbytes for array in feeds.values()) > _LONG_INPUT
        if self._model.rows_interact or not self._model.takes_batches or (beams > 1 and is_long):
            return 1
        return max(_MOST_SEQUENCES // beams, 1)

    def _run(
        self,
        searches: Sequence[loop.Search],
        rules: Rules,
        feeds: Mapping[str, Array],
        rows: Sequence[int],
    ) -> abc.Generator[None, None, None]:
        encoded = self._encoder.encode(feeds, rows) if self._encoder else {}
        yield from loop.run(self._model, searches, rules.max_new_tokens, self._prefix, encoded)

    def _prompt(self, name: str, given: Tokens | None, rules: Rules) -> list[int]:
        if given is None and self.start_token is None:
            raise FileError(
                f"{name} is None, but neither generation_config.json nor config.json in "
                f"{self._folder} gives a decoder_start_token_id or a bos_token_id"
            )
        tokens = [self.start_token] if given is None else given
        prompt = token_ids(name, tokens, self._model.vocabulary)
        check_context(len(prompt), rules.max_new_tokens, self.context)
        return prompt

    def _feeds(self, given: object, prompts: int | None) -> dict[str, Array]:
        if self._encoder is None:
            if given is not None:
                raise InputError(f"encoder_inputs were given, but {self._folder} has no encoder")
            return {}
        feeds = self._encoder.checked(given)
        if prompts not in (None, _rows(feeds)):
            raise InputError(
                f"encoder_inputs must have a row for each prompt, but has {_rows(feeds)} for "
                f"{prompts}; Generator.batch takes several prompts"
            )
        return feeds


def generate(
    session: InferenceSession,
    prompt_ids: Tokens,
    *,
    max_new_tokens: int,
    temperature: float | None = None,
    top_k: int | None = None,
    top_p: float | None = None,
    repetition_penalty: float = 1.0,
    seed: int | None = None,
    stop_tokens: Tokens = (),
) -> abc.Generator[int, None, None]:
    """Yield the tokens that follow the prompt, each as soon as it is made.

    Arguments are checked at the call. Closing or dropping the iterator frees its cache, and any
    number of generations may share a session.

    Args:
        session: A decoder that takes `input_ids` and a key-value cache, and gives `logits`.
        prompt_ids: The token ids of one sequence.
        max_new_tokens: The most tokens to yield.
        temperature: Divides the logits before sampling; 0 always takes the likeliest token. That
            is the default, except with `top_k` or `top_p`, where it is 1.
        top_k: Sample among this many of the likeliest tokens.
        top_p: Sample among the fewest likeliest tokens whose probabilities reach this sum.
        repetition_penalty: Above 1, makes the tokens so far, the prompt's too, less likely.
        seed: Makes sampling repeatable.
        stop_tokens: Ids that end the generation. They are not yielded.
    """
    if not isinstance(session, InferenceSession):
        raise InputError(f"session must be a pyonnx.InferenceSession, not {type(session)}")
    model = LanguageModel(engine_of(session))
    prompt = token_ids("prompt_ids", prompt_ids, model.vocabulary)
    rules = _rules(Rules(), model, max_new_tokens, stop_tokens, repetition_penalty)
    check_context(len(prompt), rules.max_new_tokens, model.context)
    search = SingleSearch(prompt, rules, Sampler(temperature, top_k, top_p, seed))
    return _stream(search, loop.run(model, [search], rules.max_new_tokens, loop.Prefix(0), {}))


def _load(graphs: Graphs, options: Mapping[str, Any]) -> list[Engine | None]:
    """An encoder may have the decoder's embeddings, and a split decoder has nearly all twice."""
    sharing = sharing_weights(packed=graphs.first is not None)
    with sharing if graphs.encoder or graphs.first else contextlib.nullcontext():
        return [engine_of(InferenceSession(path, **options)) if path else None for path in graphs]


def _stream(
    search: SingleSearch, steps: abc.Generator[None, None, None]
) -> abc.Generator[int, None, None]:
    try:
        for made, _ in enumerate(steps):
            yield from search.result[made:]
    finally:
        steps.close()


def _rows(feeds: Mapping[str, Array]) -> int:
    return len(next(iter(feeds.values())))


def _rules(
    usual: Rules, model: LanguageModel, count: int, stops: Tokens | None, penalty: float | None
) -> Rules:
    changes: dict[str, Any] = {"max_new_tokens": checked_count("max_new_tokens", count, least=0)}
    if stops is not None:
        changes["stop_tokens"] = frozenset(token_ids("stop_tokens", stops, model.vocabulary))
    if penalty is not None:
        name = "repetition_penalty"
        changes[name] = checked_number(name, penalty, "above 0", lambda x: x > 0)
    return dataclasses.replace(usual, **changes)


def _beam_rules(rules: Rules, penalty: float | None, early_stopping: bool | str | None) -> Rules:
    if penalty is not None:
        most = MOST_LENGTH_PENALTY
        penalty = checked_number(
            "length_penalty", penalty, f"from {-most} to {most}", lambda x: abs(x) <= most
        )
        rules = dataclasses.replace(rules, length_penalty=penalty)
    if early_stopping is None:
        return rules
    if not isinstance(early_stopping, bool) and early_stopping != "never":
        raise InputError(f"early_stopping must be True, False or 'never', not {early_stopping!r}")
    return dataclasses.replace(rules, early_stopping=early_stopping)
