"""Single operators at real sizes, and small networks, against onnxruntime: a search for cliffs."""

from __future__ import annotations

import statistics
import sys

from benchmarks import report
from benchmarks.agreement import disagreement
from benchmarks.cases import CASES
from benchmarks.network import Recipe, build
from benchmarks.timing import Contestant, EngineError, race

TURN_SECONDS = 0.06


def measure(recipe: Recipe, ours: Contestant, peer: Contestant, rounds: int) -> dict[str, float]:
    model, feeds = build(recipe)
    if fault := disagreement(ours.load(model, feeds), peer.load(model, feeds)):
        raise EngineError(f"pyonnx is WRONG in {fault}")
    return race([ours, peer], rounds, TURN_SECONDS)


def main() -> None:
    args = report.argument_parser(__doc__, threads=2, rounds=3).parse_args()
    names = report.matching(CASES, args.filters)
    print(report.describe_machine(args.threads))
    table = report.Table("Case", names, "pyonnx ms", "onnxruntime ms", "over onnxruntime")
    speeds = {}
    with (
        Contestant("pyonnx", args.threads) as ours,
        Contestant("onnxruntime", args.threads) as peer,
    ):
        for name in names:
            try:
                seconds = measure(CASES[name], ours, peer, args.rounds)
            except EngineError as error:
                table.row(name, "", "", "FAILED", note=str(error))
                continue
            speeds[name] = seconds["onnxruntime"] / seconds["pyonnx"]
            table.row(name, *map(report.milliseconds, seconds.values()), report.speed(speeds[name]))

    if speeds:
        print(f"\nGeometric mean: {report.speed(statistics.geometric_mean(speeds.values()))}")
        for name in sorted(speeds, key=speeds.__getitem__)[:5]:
            print(f"Among the slowest: {report.speed(speeds[name])}  {name}")
    if len(speeds) < len(names):
        sys.exit(f"{len(names) - len(speeds)} of {len(names)} cases failed")


if __name__ == "__main__":
    main()
