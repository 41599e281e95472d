"""What should cost little: loading long graphs, refusing huge tensors, and standing idle."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Callable

import numpy as np
from onnx import TensorProto, helper

import pyonnx
from benchmarks import corpus, report

LENGTHS = (1_000, 10_000, 100_000)
Link = Callable[[str, str, int], list[tuple[str, list[str], str]]]
LINKS: dict[str, Link] = {  # Operator, inputs and output of the nodes that lead from x to y.
    "elementwise chain": lambda x, y, i: [(("Sin", "Neg")[i % 2], [x], y)],
    "one input, many readers": lambda x, y, i: [("Add", [x, "0"], y)],
    "views": lambda x, y, i: [("Transpose", [x], f"t{i}"), ("Flatten", [f"t{i}"], y)],
    "dense layers": lambda x, y, i: [
        ("MatMul", [x, "w"], f"p{i}"),
        ("Add", [f"p{i}", "w"], f"s{i}"),
        ("Relu", [f"s{i}"], f"r{i}"),
        ("Add", [f"r{i}", x], y),
    ],
}


def serialized(nodes: list[tuple[str, list[str], str]]) -> bytes:
    graph = helper.make_graph(
        [helper.make_node(op, inputs, [output]) for op, inputs, output in nodes],
        "graph",
        [helper.make_tensor_value_info("0", TensorProto.FLOAT, [4, 4])],
        [helper.make_tensor_value_info(nodes[-1][2], TensorProto.FLOAT, None)],
        [
            helper.make_tensor("w", TensorProto.FLOAT, [4, 4], np.linspace(-1, 0, 16)),
            helper.make_tensor("huge", TensorProto.INT64, [3], [10**12, 4, 4]),
        ],
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)]).SerializeToString()


def first_result_seconds(model: bytes) -> float:
    start = time.perf_counter()
    with contextlib.suppress(pyonnx.OutOfMemoryError):
        pyonnx.InferenceSession(model).run(None, {"0": np.ones((4, 4), np.float32)})
    return time.perf_counter() - start


def microseconds_per_node(link: Link, length: int) -> float:
    count = length // len(link("", "", 0))
    nodes = [node for i in range(count) for node in link(str(i), str(i + 1), i)]
    return first_result_seconds(serialized(nodes)) / length * 1e6


def cpu_while_sleeping(seconds: float) -> float:
    start = time.process_time()
    time.sleep(seconds)
    return time.process_time() - start


def main() -> None:
    args = report.argument_parser(__doc__, threads=2, rounds=1).parse_args()
    print(report.describe_machine(args.threads))
    microseconds_per_node(LINKS["dense layers"], 100)  # Pays for what is set up only once.
    table = report.Table("µs a node, to load and run", LINKS, *(f"{n:,}" for n in LENGTHS))
    for name in report.matching(LINKS, args.filters):
        table.row(name, *(f"{microseconds_per_node(LINKS[name], n):.0f}" for n in LENGTHS))

    huge = serialized([("ConstantOfShape", ["huge"], "a"), ("Add", ["a", "0"], "y")])
    print(f"\nRefusing a tensor of 64 TB: {report.milliseconds(first_result_seconds(huge))} ms")
    model = corpus.get("mobilenetv2")
    pyonnx.InferenceSession(model.path, threads=args.threads).run(None, model.inputs())
    first, second = (1e3 * cpu_while_sleeping(0.5) for _ in range(2))
    print(f"CPU time after a run: {first:.0f} ms in half a second, and {second:.0f} in the next")


if __name__ == "__main__":
    main()
