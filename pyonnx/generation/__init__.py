"""Streaming tokens from a language model."""

from __future__ import annotations

import operator
from collections.abc import Generator, Iterable
from typing import SupportsIndex

import numpy as np

from pyonnx.errors import InputError
from pyonnx.generation.conventions import Interface, find_interface
from pyonnx.generation.sampling import Sampler, checked_count
from pyonnx.runtime.decoding import CachedExecutor
from pyonnx.session import InferenceSession


def generate(
    session: InferenceSession,
    prompt_ids: Iterable[SupportsIndex],
    *,
    max_new_tokens: int,
    temperature: float | None = None,
    top_k: int | None = None,
    top_p: float | None = None,
    repetition_penalty: float = 1.0,
    seed: int | None = None,
    stop_tokens: Iterable[SupportsIndex] = (),
) -> Generator[int, None, None]:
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
    interface = find_interface(session)
    prompt = _token_ids("prompt_ids", prompt_ids, interface.vocabulary)
    stops = _token_ids("stop_tokens", stop_tokens, interface.vocabulary)
    count = checked_count("max_new_tokens", max_new_tokens, least=0)
    if not prompt:
        raise InputError("the prompt is empty; give at least one token, such as a start token")
    _check_context(len(prompt), count, interface.context)
    sampler = Sampler(prompt, temperature, top_k, top_p, repetition_penalty, seed)
    return _stream(session, interface, prompt, count, sampler, frozenset(stops))


def _stream(
    session: InferenceSession,
    interface: Interface,
    prompt: list[int],
    count: int,
    sampler: Sampler,
    stops: frozenset[int],
) -> Generator[int, None, None]:
    fed, longest = [feed.position for feed in interface.feeds], len(prompt) + count
    executor = CachedExecutor(interface.program, fed, interface.cache, interface.logits, longest)
    pieces = [[token] for token in prompt] if interface.one_at_a_time else [prompt]
    length = 0
    for _ in range(count):
        for tokens in pieces:
            feeds = [feed.array(tokens, length) for feed in interface.feeds]
            length += len(tokens)
            session._engine.origin.check_maps()
            logits = executor.advance(feeds, length, session._engine.threads)
        token = sampler.choose(logits.reshape(-1, logits.shape[-1])[-1])
        if token in stops:
            return
        yield token
        pieces = [[token]]


def _token_ids(name: str, given: Iterable[SupportsIndex], vocabulary: int) -> list[int]:
    if isinstance(given, np.ndarray) and given.ndim == 2 and len(given) == 1:
        given = given[0]  # As tokenizers give a batch of one.
    if isinstance(given, str | bytes):
        raise InputError(f"{name} must be token ids, not text; encode it with a tokenizer first")
    try:
        ids = list(map(operator.index, given))
    except TypeError as error:
        raise InputError(f"{name} must be one flat sequence of integers: {error}") from error
    for position, token in enumerate(ids):
        if not 0 <= token < vocabulary:
            raise InputError(
                f"{name}[{position}] is {token}, outside the model's vocabulary of ids 0 to "
                f"{vocabulary - 1}; check that the tokenizer is this model's"
            )
    return ids


def _check_context(prompt: int, count: int, limit: int | None) -> None:
    """The last new token is never fed back, so it needs no position."""
    if limit is not None and prompt > limit:
        raise InputError(
            f"the prompt has {prompt} tokens, past the model's context limit of {limit}; shorten it"
        )
    if limit is not None and prompt + count - 1 > limit:
        raise InputError(
            f"a prompt of {prompt} tokens and {count} new ones go past the model's context limit "
            f"of {limit}; shorten the prompt, or set max_new_tokens to at most {limit - prompt + 1}"
        )
