"""What a shape never seen before costs, and how time and memory grow with ten times the input."""

from __future__ import annotations

import statistics
from collections.abc import Callable
from typing import TypeAlias

import numpy as np

import pyonnx
from benchmarks import corpus, report, small_models
from benchmarks.engines import Feeds, Source, load_pyonnx
from benchmarks.network import build
from benchmarks.timing import Contestant, race, seconds_of

Sized: TypeAlias = Callable[[int], tuple[Source, Feeds]]  # A model and its feeds at a given size.


def sentences(batch: int, length: int) -> tuple[Source, Feeds]:
    model = corpus.get("minilm")
    return str(model.path), model.random_tokens(batch, length)


def photographs(batch: int, name: str) -> tuple[Source, Feeds]:
    model = corpus.get(name)
    return str(model.path), {key: x.repeat(batch, axis=0) for key, x in model.inputs().items()}


def phonemes(length: int) -> tuple[Source, Feeds]:
    model = corpus.get("piper")
    feeds = model.inputs()
    feeds |= {"input": np.resize(feeds["input"], (1, length)), "input_lengths": np.array([length])}
    return str(model.path), feeds


def page(height: int) -> tuple[Source, Feeds]:
    return build(lambda n: small_models.text_detector(n, height, 640))


NEW_SHAPES: dict[str, tuple[Sized, range]] = {
    "minilm length": (lambda length: sentences(1, length), range(8, 128, 3)),
    "mobilenetv2 batch": (lambda batch: photographs(batch, "mobilenetv2"), range(1, 10)),
    "piper length": (phonemes, range(21, 101, 8)),
}
GROWTH: dict[str, tuple[Sized, int]] = {
    "minilm batch": (lambda batch: sentences(batch, 128), 1),
    "minilm length": (lambda length: sentences(1, length), 50),
    "resnet50 batch": (lambda batch: photographs(batch, "resnet50"), 1),
    "piper length": (phonemes, 100),
    "text detector area": (page, 320),
}


def new_shape_cost(sized: Sized, sizes: range, threads: int, rounds: int) -> float:
    """The time of a first run at a size over that of a repeated one, as a median over the sizes."""
    first, *others = np.random.default_rng(0).permutation(sizes).tolist()
    model, feeds = sized(first)
    run = load_pyonnx(model, threads)
    run(feeds)
    ratios = []
    for size in others:
        _, feeds = sized(size)
        new = seconds_of(run, feeds)
        ratios.append(new / statistics.median(seconds_of(run, feeds) for _ in range(rounds)))
    return statistics.median(ratios)


def cost(model: Source, feeds: Feeds, threads: int, rounds: int) -> tuple[float, float]:
    """The seconds of a run, and the peak memory in MB of a process that does nothing else."""
    with Contestant("pyonnx", threads) as ours:
        ours.load(model, feeds)
        return race([ours], rounds, 0.3)["pyonnx"], ours.peak_megabytes()


def arithmetic(model: Source, feeds: Feeds) -> float:
    return sum(step.flops for step in pyonnx.InferenceSession(model).profile(feeds).steps)


def main() -> None:
    args = report.argument_parser(__doc__, threads=2, rounds=3).parse_args()
    names = report.matching(GROWTH | NEW_SHAPES, args.filters)
    print(report.describe_machine(args.threads))

    # A child's peak memory starts from its parent's, so no model runs here until these are done.
    pairs = {
        name: (sized(size), sized(10 * size))
        for name, (sized, size) in GROWTH.items()
        if name in names
    }
    costs = {
        name: [cost(*case, args.threads, args.rounds) for case in pairs[name]] for name in pairs
    }
    table = report.Table("Ten times the", names, "arithmetic", "time", "MB before", "MB after")
    for name, (usual, large) in pairs.items():
        (usual_seconds, usual_megabytes), (large_seconds, large_megabytes) = costs[name]
        table.row(
            name,
            f"{arithmetic(*large) / arithmetic(*usual):.1f}x",
            f"{large_seconds / usual_seconds:.1f}x",
            f"{usual_megabytes:.0f}",
            f"{large_megabytes:.0f}",
        )

    table = report.Table("A new", names, "over a repeated one")
    for name, (sized, sizes) in NEW_SHAPES.items():
        if name in names:
            table.row(name, f"{new_shape_cost(sized, sizes, args.threads, args.rounds) - 1:+.1%}")


if __name__ == "__main__":
    main()
