"""Greedy generation, against the loop that people write around onnxruntime."""

from __future__ import annotations

import contextlib
import functools
import itertools
import statistics
import sys
import time
import timeit
from collections.abc import Callable, Iterator
from typing import NamedTuple, TypeAlias
from unittest import mock

import numpy as np

from benchmarks import corpus, report
from benchmarks.engines import Feeds, load_onnxruntime
from benchmarks.timing import PAUSE_SECONDS, Contestant, lower_quartile

Stream: TypeAlias = Callable[[list[int], int], Iterator[int]]  # From a prompt and a count.

MODELS = ("smollm2", "distilgpt2")
PEER = "onnxruntime"
ENGINES = (PEER, "fp32", "int8")  # The others are pyonnx's precisions.
LONG_CONTEXT = 1000
SHORT_TOKENS, LONG_TOKENS = 32, 16
PROBE_BYTES = 2**29  # Far more than a processor's caches hold.


def load_loop(model: corpus.CorpusModel, threads: int) -> Stream:
    """The plain loop: each run's presents are the next one's pasts."""
    run = load_onnxruntime(str(model.path), threads)
    empty = _empty_cache(model)

    def stream(prompt: list[int], count: int) -> Iterator[int]:
        cache, new, length = empty, prompt, 0
        for _ in range(count):
            length += len(new)
            feeds = {
                "input_ids": np.array([new]),
                "attention_mask": np.ones((1, length), np.int64),
                "position_ids": np.arange(length - len(new), length)[None],
            }
            logits, *presents = run(feeds | cache)
            cache, new = dict(zip(empty, presents)), [int(logits[0, -1].argmax())]
            yield new[0]

    return stream


def load_generate(model: corpus.CorpusModel, threads: int, precision: str) -> Stream:
    import pyonnx

    session = pyonnx.InferenceSession(model.path, threads=threads, precision=precision)
    return lambda prompt, count: pyonnx.generate(session, prompt, max_new_tokens=count)


def _empty_cache(model: corpus.CorpusModel) -> Feeds:
    return {name: x[:1, :, :0] for name, x in model.inputs().items() if name.startswith("past")}


class Turn(NamedTuple):
    tokens: list[int]
    first: float  # Seconds to the first token,
    later: float  # and the median for each of the others.


class Writer(Contestant):
    def take_turn(self, model: corpus.CorpusModel, prompt: list[int], count: int) -> Turn:
        time.sleep(PAUSE_SECONDS)
        return self._call(_take_turn, self.engine, model, self._threads, prompt, count)

    def weight_bytes(self, model: corpus.CorpusModel) -> int:
        return self._call(_weight_bytes, self.engine, model, self._threads)

    def bandwidth(self) -> float:
        return self._call(_bandwidth, self._threads)


def _race(
    writers: list[Writer], model: corpus.CorpusModel, prompt: list[int], count: int, rounds: int
) -> dict[str, Turn]:
    turns = [[writer.take_turn(model, prompt, count) for writer in writers] for _ in range(rounds)]
    results = {
        writer.engine: Turn(
            own[0].tokens,
            lower_quartile([turn.first for turn in own]),
            lower_quartile([turn.later for turn in own]),
        )
        for writer, own in zip(writers, zip(*turns))
    }
    if results["fp32"].tokens != results[PEER].tokens:
        sys.exit(f"pyonnx's tokens for {model.name} are WRONG")
    return results


def measure(name: str, threads: int, rounds: int) -> None:
    model = corpus.get(name)
    prompt = model.inputs()["input_ids"][0].tolist()
    long_prompt = list(itertools.islice(itertools.cycle(prompt), LONG_CONTEXT))
    with contextlib.ExitStack() as stack:
        writers = [Writer(engine, threads) for engine in ENGINES]
        for writer in writers:
            stack.enter_context(writer)
            writer.take_turn(model, prompt, 2)  # Loads the model.
        short = _race(writers, model, prompt, SHORT_TOKENS, rounds)
        long = _race(writers, model, long_prompt, LONG_TOKENS, rounds)
        weights = {writer.engine: writer.weight_bytes(model) for writer in writers[1:]}
        bandwidth = writers[-1].bandwidth()

    token_bytes = sum(x.shape[1] * x.shape[3] * x.itemsize for x in _empty_cache(model).values())
    lengths = len(prompt) + SHORT_TOKENS // 2, LONG_CONTEXT + LONG_TOKENS // 2
    extra_reads = (lengths[1] - lengths[0]) * token_bytes / bandwidth
    ms = report.milliseconds
    rows: dict[str, Callable[[str], str]] = {
        "Tokens per second": lambda e: f"{1 / short[e].later:.1f}",
        "  over the loop": lambda e: report.speed(short[PEER].later / short[e].later),
        "  weights read for each, MB": lambda e: f"{weights[e] / 1e6:.0f}",
        f"  share of {bandwidth / 1e9:.1f} GB/s": lambda e: (
            f"{(weights[e] + lengths[0] * token_bytes) / short[e].later / bandwidth:.0%}"
        ),
        f"A token after {len(prompt)}, ms": lambda e: ms(short[e].later),
        f"A token after {LONG_CONTEXT}, ms": lambda e: ms(long[e].later),
        "  if only cache reads grew": lambda e: ms(short[e].later + extra_reads),
        f"First token after {len(prompt)}, ms": lambda e: ms(short[e].first),
        f"First token after {LONG_CONTEXT}, ms": lambda e: ms(long[e].first),
    }
    table = report.Table(name, rows, PEER, *(f"pyonnx {engine}" for engine in ENGINES[1:]))
    for label, cell in rows.items():
        is_ours_only = label.startswith(" ")
        table.row(label, "" if is_ours_only else cell(PEER), *map(cell, ENGINES[1:]))


def main() -> None:
    args = report.argument_parser(__doc__, threads=2, rounds=3).parse_args()
    print(report.describe_machine(args.threads))
    for name in report.matching(MODELS, args.filters):
        measure(name, args.threads, args.rounds)


# The rest runs in a writer's process.


@functools.cache
def _stream(engine: str, model: corpus.CorpusModel, threads: int) -> Stream:
    return load_loop(model, threads) if engine == PEER else load_generate(model, threads, engine)


def _take_turn(
    engine: str, model: corpus.CorpusModel, threads: int, prompt: list[int], count: int
) -> Turn:
    stream = _stream(engine, model, threads)
    tokens, times = [], [time.perf_counter()]
    for token in stream(prompt, count):
        times.append(time.perf_counter())
        tokens.append(token)
    first, *later = np.diff(times).tolist()
    return Turn(tokens, first, statistics.median(later))


def _weight_bytes(precision: str, model: corpus.CorpusModel, threads: int) -> int:
    """The size of the packed weights, all of which each token reads."""
    from pyonnx.runtime.weights import WeightStore

    spy = mock.create_autospec(WeightStore.allocate, side_effect=WeightStore.allocate)
    with mock.patch.object(WeightStore, "allocate", spy):
        load_generate(model, threads, precision)
    return sum(call.args[1] for call in spy.call_args_list)


def _bandwidth(threads: int) -> float:
    """Bytes per second at which these threads sum a large array."""
    from onnx import parser

    import pyonnx

    text = """<ir_version: 10, opset_import: ["": 18]>
        probe (float[64, N] x) => (float[64, 1] y) <int64[1] at = {1}> { y = ReduceSum(x, at) }"""
    session = pyonnx.InferenceSession(parser.parse_model(text), threads=threads)
    x = np.ones((64, PROBE_BYTES // 256), np.float32)
    return x.nbytes / min(timeit.repeat(lambda: session(x=x), number=1, repeat=9))


if __name__ == "__main__":
    main()
