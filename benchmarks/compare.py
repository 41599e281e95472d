"""Twelve real workloads and a zoo of architectures, against onnxruntime and OpenVINO in float32."""

from __future__ import annotations

import contextlib
import json
import os
import statistics
import sys
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from importlib.metadata import version
from pathlib import Path

from benchmarks import corpus, report
from benchmarks.agreement import disagreement
from benchmarks.chart import speed_chart
from benchmarks.engines import BASELINE, BASELINE_VARIABLE, ORACLE, Feeds
from benchmarks.timing import Contestant, EngineError, race

TURN_SECONDS = 0.3
PEERS = ("onnxruntime", "openvino")


@dataclass(frozen=True)
class Workload:
    model: str
    gflop: float | None = None  # Of the direct algorithms, where products dominate.
    tokens: tuple[int, int] | None = None  # Batch and length, in place of the corpus's inputs.

    def feeds(self) -> Feeds:
        model = corpus.get(self.model)
        return model.random_tokens(*self.tokens) if self.tokens else model.inputs()


TWELVE = {
    "resnet50": Workload("resnet50", 8.18),
    "mobilenetv2": Workload("mobilenetv2", 0.60),
    "minilm-1x16": Workload("minilm", 0.34, (1, 16)),
    "minilm-1x128": Workload("minilm", 2.87, (1, 128)),
    "minilm-8x128": Workload("minilm", 22.95, (8, 128)),
    "distilbert-1x128": Workload("distilbert", 11.17, (1, 128)),
    "vit": Workload("vit", 35.13),
    "whisper-enc": Workload("whisper-enc", 36.94),
    "piper": Workload("piper", 31.45),
    "kokoro": Workload("kokoro"),
    "magika": Workload("magika", 2.20),
    "silero-vad": Workload("silero-vad"),
}
SETS = {"twelve": TWELVE, "zoo": {name: Workload(name) for name in corpus.ZOO}}
WORKLOADS = TWELVE | SETS["zoo"]


@dataclass
class Result:
    """`seconds` lacks any engine that failed, and pyonnx if its answer was wrong."""

    seconds: dict[str, float] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    speed: float | None = None  # The faster peer's time over ours.
    over_baseline: float | None = None
    share_of_limit: float | None = None  # The arithmetic's time at the FMA peak, over ours.


def measure(workload: Workload, engines: list[str], threads: int, rounds: int) -> Result:
    model, feeds = corpus.get(workload.model), workload.feeds()
    with Contestant(ORACLE, threads) as oracle:
        expected = oracle.load(str(model.path), feeds) if workload.tokens else model.outputs()

    result = Result()
    with contextlib.ExitStack() as stack:
        starters = []
        for engine in engines:
            contestant = stack.enter_context(Contestant(engine, threads))
            try:
                fault = disagreement(contestant.load(str(model.path), feeds), expected, model.name)
            except EngineError as error:
                result.notes.append(str(error))
                continue
            if fault:
                result.notes.append(f"{engine} is WRONG in {fault}")
            if not fault or engine != "pyonnx":  # A peer gets the benefit of the doubt.
                starters.append(contestant)
        result.seconds = race(starters, rounds, TURN_SECONDS)

    ours = result.seconds.get("pyonnx")
    peers = [seconds for engine, seconds in result.seconds.items() if engine in PEERS]
    if ours and peers:
        result.speed = min(peers) / ours
    if ours and BASELINE in result.seconds:
        result.over_baseline = result.seconds[BASELINE] / ours
    return result


def means_of(speeds: Mapping[str, float]) -> dict[str, float]:
    """The geometric mean of each set that has speeds, and of all together if several have."""
    groups = {}
    for title, members in SETS.items():
        group = [speeds[name] for name in members if name in speeds]
        part = f"{len(group)} of " if len(group) < len(members) else ""
        groups[f"mean of {part}the {title}"] = group
    if all(groups.values()):
        groups["mean of all"] = list(speeds.values())
    return {label: statistics.geometric_mean(group) for label, group in groups.items() if group}


def hold_to(isa: str) -> None:
    """Cap the instruction set of this process and its children. onnxruntime has no such switch."""
    os.environ["PYONNX_ISA"] = isa
    os.environ["ONEDNN_MAX_CPU_ISA"] = isa.upper()


def main() -> None:
    parser = report.argument_parser(__doc__, threads=2, rounds=9)
    parser.add_argument("--set", choices=SETS, help="run only this set")
    parser.add_argument("--isa", choices=["avx2"], help="hold pyonnx and OpenVINO to this set")
    parser.add_argument("--baseline", metavar="FOLDER", help="also race this built checkout")
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write the results here")
    parser.add_argument("--chart", type=Path, metavar="FILE", help="also draw them, as SVG")
    args = parser.parse_args()
    names = report.matching(SETS.get(args.set, WORKLOADS), args.filters)
    engines = ["pyonnx", "openvino"] if args.isa else ["pyonnx", *PEERS]
    if args.isa:
        hold_to(args.isa)
    from pyonnx import __version__  # Only now, as importing it chooses the instruction set.
    from pyonnx.backends.cpu.kernels import fma_peak

    peak = max(fma_peak(args.threads) for _ in range(2))
    machine = report.describe_machine(args.threads) + (f", {args.isa}" if args.isa else "")
    versions = {"pyonnx": __version__} | {peer: version(peer) for peer in engines[1:]}
    print(f"{machine}; FMA peak {peak:.0f} GFLOP/s")
    print(", ".join(f"{engine} {number}" for engine, number in versions.items()))
    if args.baseline:
        os.environ[BASELINE_VARIABLE] = args.baseline
        engines.append(BASELINE)

    columns = (*(f"{engine} ms" for engine in engines), "over faster peer", "of limit")
    table = report.Table("Workload", names, *columns)
    results = {}
    for name in names:
        workload = WORKLOADS[name]
        result = results[name] = measure(workload, engines, args.threads, args.rounds)
        if workload.gflop and "pyonnx" in result.seconds:
            result.share_of_limit = workload.gflop / peak / result.seconds["pyonnx"]
        table.row(
            name,
            *(
                report.milliseconds(result.seconds[e]) if e in result.seconds else ""
                for e in engines
            ),
            report.speed(result.speed) if result.speed else "FAILED",
            f"{result.share_of_limit:.0%}" if result.share_of_limit else "",
            note="; ".join(result.notes),
        )

    if args.json:
        workloads = {name: asdict(result) for name, result in results.items()}
        record = {"machine": machine, "peak": peak, "versions": versions, "workloads": workloads}
        args.json.write_text(json.dumps(record, indent=2) + "\n")
    speeds = {name: result.speed for name, result in results.items() if result.speed}
    if failed := [name for name in names if name not in speeds]:
        sys.exit(f"\nNo mean, since these failed: {', '.join(failed)}")
    means = means_of(speeds)
    print()
    for label, mean in means.items():
        print(f"Geometric {label}: {report.speed(mean)}")
    if gains := [result.over_baseline for result in results.values() if result.over_baseline]:
        print(f"Over the baseline: {report.speed(statistics.geometric_mean(gains))}")
    if args.chart:
        peer = "OpenVINO" if args.isa else "the faster of onnxruntime and OpenVINO"
        title = f"pyonnx's speed over {peer}"
        args.chart.write_text(speed_chart(title, f"float32; {machine}", speeds, means))


if __name__ == "__main__":
    main()
