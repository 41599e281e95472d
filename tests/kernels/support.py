"""Holding a native step against its operator's NumPy form."""

import numpy as np

from pyonnx.ir import Graph, Node, TensorType, Value, constant
from pyonnx.ops import OPERATORS
from pyonnx.runtime import Profiler, Target, compile_graph
from tests.fences import fenced
from tests.support import assert_same


def channels_last(x):
    """The same values, stored as a convolution leaves them."""
    return np.moveaxis(np.moveaxis(x, 1, -1).copy(), -1, 1) if x.ndim > 2 else x


def with_gaps(x):
    """The same values, stored backwards with a gap after each."""
    return np.flip(np.flip(np.stack([x, np.zeros_like(x)], -1)).copy())[..., 0]


LAYOUTS = [lambda x: x.copy(), channels_last, lambda x: x.T.copy().T, with_gaps]


def run_graph(graph, feeds, threads=1, disable=()):
    """The outputs, and the profile's steps."""
    program = compile_graph(graph, Target(disable))
    profiler = Profiler()
    profiler.pool.threads = threads
    return profiler.run(
        program, list(map(fenced, feeds)), range(len(program.outputs))
    ), profiler.steps


def run_node(
    op, *inputs, constants=(), n_outputs=1, threads=1, disable=(), precision="fp32", **attrs
):
    """One node's outputs, and the name of the kernel that made them."""
    arrays = [None if x is None else np.asarray(x) for x in inputs]
    fed = {i: Value(type=TensorType(x.dtype)) for i, x in enumerate(arrays) if x is not None}
    fed = {i: value for i, value in fed.items() if i not in constants}
    values = [x if x is None else fed.get(i) or constant(fenced(x)) for i, x in enumerate(arrays)]
    node = Node(op, values, OPERATORS[op].form.defaults | attrs, n_outputs)
    node.precision = precision
    graph = Graph(list(fed.values()), node.outputs)
    outputs, steps = run_graph(graph, [arrays[i] for i in fed], threads, disable)
    return outputs, steps[-1].kernel


def numpy_form(op, *inputs, n_outputs=1, **attrs):
    form = OPERATORS[op].form
    arrays = [None if x is None else np.asarray(x) for x in inputs]
    with np.errstate(all="ignore"):
        return [np.asarray(y) for y in form.apply(arrays, form.defaults | attrs, n_outputs)]


def check_kernel(op, *inputs, constants=(), disable=(), kernel="", rtol=1e-4, atol=1e-5, **attrs):
    """A native kernel runs, agrees with the NumPy form, and gives the same bits on 3 threads."""
    options = {"constants": constants, "disable": disable}
    outputs, used = run_node(op, *inputs, **options, **attrs)
    assert used != "numpy" and kernel in used, used
    assert_same(outputs, numpy_form(op, *inputs, **attrs), rtol, atol)
    assert_same(run_node(op, *inputs, threads=3, **options, **attrs)[0], outputs, 0, 0)
