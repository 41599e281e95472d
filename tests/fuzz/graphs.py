"""Fuzzes passes and native steps with invalid attributes and shapes.

`python -m tests.fuzz.graphs SECONDS [FIRST_CASE]`. Any outcome but a `pyonnx.Error` or the answer
of the plain NumPy forms is a finding, as is a crash or a hang.
"""

import contextlib
import faulthandler
import multiprocessing
import random
import signal
import sys
import time
import warnings
from typing import NamedTuple

import numpy as np
import onnx

import pyonnx
from pyonnx.backends import algorithm_names
from pyonnx.backends.cpu import kernels
from pyonnx.backends.cpu.kernels.core._allocation import set_allocation_limit
from pyonnx.ops import OPERATORS
from pyonnx.passes.pipeline import PASS_FAILED
from tests.fences import fenced, fenced_buffers
from tests.fuzz.findings import Findings
from tests.fuzz.mutations import Mutant
from tests.fuzz.seeds import load_seeds
from tests.isolated import cap_memory

PATIENCE = 20  # Seconds for one case.
_STATED_LIMIT = "at most 8 axes"  # Of steps that have packed their weights.


class Case(NamedTuple):
    model: bytes
    feeds: dict
    isa: str
    options: dict


def make_case(seeds, number):
    rng = random.Random(number)
    mutant = Mutant(rng.choice(seeds), rng)
    with np.errstate(all="ignore"):
        mutant.mutate()
    options = {
        "threads": rng.choice([1, 1, 1, 3]),
        "optimize": rng.choice(["none", "all", "all"]),
        "precision": rng.choice(["fp32"] * 7 + ["fp16", "bf16", "int8"]),
    }
    return Case(*mutant.finish(), rng.choice(kernels.available_isas()), options)


def outcome(case, **options):
    """The outputs, or the error that refuses the case."""
    feeds = {name: fenced(x) for name, x in case.feeds.items()}
    try:
        return pyonnx.InferenceSession(case.model, **options).run(None, feeds)
    except pyonnx.Error as error:
        raise_if_unforeseen(error)
        return error


def raise_if_unforeseen(error):
    """The optimizer's last resort names no node, so what reaches it is a finding."""
    if PASS_FAILED in str(error):
        raise error.__cause__


def disagreement(case):
    """How the engine's outcome differs from that of the NumPy forms, if it does."""
    kernels.select_isa(case.isa)
    actual = outcome(case, **case.options)
    expected = outcome(case, optimize="none", disable=algorithm_names())
    if any(isinstance(one, pyonnx.OutOfMemoryError) for one in (actual, expected)):
        return None
    if isinstance(expected, pyonnx.Error):  # Passes may drop a node that would have failed.
        accepted = isinstance(actual, list) and case.options["optimize"] == "none"
        return f"accepted: {expected}" if accepted and not _mixes_widths(case) else None
    if isinstance(actual, pyonnx.Error):
        return None if _STATED_LIMIT in str(actual) else f"refused: {actual}"
    is_exact = case.options["precision"] == "fp32" and all(map(_is_pure, _operators(case)))
    for got, wanted in zip(actual, expected):
        if isinstance(wanted, np.ndarray) and is_exact:
            if (got.dtype, got.shape) != (wanted.dtype, wanted.shape):
                return f"mistyped: {got.dtype}{got.shape} for {wanted.dtype}{wanted.shape}"
            if _is_tame(case) and not _is_near(got, wanted):
                return f"wrong: {got.ravel()[:8]} for {wanted.ravel()[:8]}"
    return None


def _operators(case):
    nodes = onnx.load_from_string(case.model).graph.node
    return sorted({f"{node.domain}.{node.op_type}".lstrip(".") for node in nodes})


def _is_pure(op):
    return op == "Constant" or (op in OPERATORS and OPERATORS[op].pure)


def _arrays(case):
    graph = onnx.load_from_string(case.model).graph
    arrays = [*case.feeds.values(), *map(onnx.numpy_helper.to_array, graph.initializer)]
    return arrays + [np.array([one.f, *one.floats]) for n in graph.node for one in n.attribute]


def _is_tame(case):
    """Where numbers overflow or cancel, the order of the arithmetic decides the answer."""
    return all((np.abs(x) < 1e4).all() for x in _arrays(case) if x.dtype.kind == "f")


def _mixes_widths(case):
    """Kernels widen 16-bit weights, and can't tell those that a file has in a float32 node."""
    return {"float16", "float32"} <= {x.dtype.name for x in _arrays(case)}


def _is_near(got, wanted):
    """Loosely: this looks for wrong elements, and a few may round or tie the other way."""
    if wanted.dtype.kind not in "biuf":
        return True
    step = int(wanted.itemsize == 1 and wanted.dtype.kind != "b")
    got, wanted = got.astype(float), wanted.astype(float)
    finite = np.isfinite(wanted)
    tolerance = step + 1e-2 * np.abs(wanted[finite]).max(initial=0.1)
    with np.errstate(all="ignore"):
        return np.sum(~(np.abs(got - wanted)[finite] <= tolerance)) <= wanted.size // 100


def confine():
    """Keep a worker's cases small, and the machine safe from one that finds a way to grow."""
    warnings.simplefilter("ignore")
    set_allocation_limit(16 << 20)
    cap_memory(2 << 30)


@contextlib.contextmanager
def _loops_cut_short(case):
    """A Loop may rightly run for ever, so long as it can be interrupted."""
    signal.setitimer(signal.ITIMER_REAL, 0.1 if "Loop" in _operators(case) else 0)
    try:
        with contextlib.suppress(TimeoutError):
            yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)


def _time_out(*_):
    raise TimeoutError


def _work(seeds, findings, number, deadline):
    faulthandler.enable()
    signal.signal(signal.SIGALRM, _time_out)
    confine()
    while time.monotonic() < deadline:
        number.value += 1
        case = make_case(seeds, number.value)
        faulthandler.dump_traceback_later(PATIENCE, exit=True)
        try:
            with _loops_cut_short(case), fenced_buffers():
                if fault := disagreement(case):
                    kind, _, details = fault.partition(": ")
                    findings.add(f"{kind} {' '.join(_operators(case))}", details, tuple(case))
        except Exception as error:
            findings.add_exception(error, tuple(case))
    faulthandler.cancel_dump_traceback_later()


def main(seconds, first=0):
    seeds, findings = load_seeds(), Findings("graphs")
    context = multiprocessing.get_context("fork")
    number, deadline = context.RawValue("q", first - 1), time.monotonic() + seconds
    while time.monotonic() < deadline:
        worker = context.Process(target=_work, args=(seeds, findings, number, deadline))
        worker.start()
        worker.join()
        if worker.exitcode:
            case = make_case(seeds, number.value)
            kind = f"crash or hang {' '.join(_operators(case))}"
            findings.add(kind, f"case {number.value}, status {worker.exitcode}", tuple(case))
    print(f"{number.value + 1 - first:,} cases from {len(seeds):,} seeds, {len(findings)} findings")
    return int(len(findings) > 0)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
