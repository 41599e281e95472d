"""Random graphs of movement and size arithmetic, as exporters write them, at several sizes."""

import itertools
import random

import numpy as np
import pytest
from onnx import TensorProto, helper

import pyonnx
from pyonnx.ops import OPERATORS
from tests.support import assert_same, make_model, run_onnxruntime

SHAPES = {"x": ["a", "b", 4], "y": ["c", 2, "b", 1]}
SIZES = [(2, 3, 2), (3, 2, 5), (1, 1, 1), (4, 4, 4), (0, 3, 2), (2, 0, 1), (0, 0, 0)]
END = np.iinfo(np.int64).max


def feeds_at(a, b, c):
    return {
        "x": np.arange(a * b * 4, dtype=np.float32).reshape(a, b, 4),
        "y": -np.arange(c * 2 * b, dtype=np.float32).reshape(c, 2, b, 1),
    }


class RandomGraph:
    """Each step is tried at the first sizes, and is kept if it works there."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.arrays = feeds_at(*SIZES[0])
        self.tensors, self.nodes, self.constants = list(SHAPES), [], {}
        steps = [getattr(self, name) for name in dir(self) if name.startswith("step_")]
        while len(self.tensors) < 10:
            x = self.random.choice(self.tensors[-1:] * 6 + self.tensors)
            try:
                y = self.random.choice(steps)(x, self.arrays[x].ndim)
            except (ValueError, IndexError):
                continue
            if self.arrays[y].ndim <= 5 and self.arrays[y].size < 2000:
                self.tensors.append(y)

    def model(self):
        outputs = [*self.tensors[-2:], self.add("Shape", self.random.choice(self.tensors))]
        feeds = feeds_at(*SIZES[0])
        return make_model(self.nodes, feeds, outputs, self.constants, shapes=SHAPES)

    def add(self, op, *inputs, **attrs):
        names = [x if isinstance(x, str) else self.constant(x) for x in inputs]
        result = OPERATORS[op](*map(self.arrays.get, names), **attrs)
        name = f"v{len(self.arrays)}"
        self.arrays[name] = np.asarray(result)
        self.nodes.append(helper.make_node(op, names, [name], **attrs))
        return name

    def constant(self, data):
        name = f"c{len(self.arrays)}"
        self.arrays[name] = self.constants[name] = np.asarray(data)
        return name

    def axis(self, rank):
        return self.random.randrange(-rank, rank)

    def size(self, x, axis):
        """One of the usual ways to get a size as a vector."""
        axis %= self.arrays[x].ndim
        match self.random.randrange(4):
            case 0:
                return self.add("Shape", x, start=axis, end=axis + 1)
            case 1:
                return self.add("Slice", self.add("Shape", x), [axis], [axis + 1])
            case 2:
                narrow = self.add("Cast", self.add("Shape", x), to=TensorProto.INT32)
                return self.add("Cast", self.add("Gather", narrow, [axis]), to=TensorProto.INT64)
        return self.add("Unsqueeze", self.add("Gather", self.add("Shape", x), axis), [0])

    def any_size(self):
        x = self.random.choice(self.tensors)
        size = self.size(x, self.axis(self.arrays[x].ndim))
        if self.random.random() < 0.6:
            return size
        op = self.random.choice(["Add", "Sub", "Mul", "Div", "Mod", "Min", "Max"])
        return self.add(op, size, [self.random.choice([1, 2, 3, -2])])

    def step_reshape(self, x, rank):
        target = [self.size(x, axis) for axis in range(rank)]
        i = self.random.randrange(rank)
        match self.random.randrange(6):
            case 0:
                target[i : i + 2] = [self.add("Mul", target[i], target[i + 1])]
            case 1:
                target[i : i + 1] = [self.add("Div", target[i], [2]), [2]]
            case 2:
                target.insert(i, [1])
            case 3:
                self.random.shuffle(target)
            case 4:
                target[i] = self.any_size()
        if self.random.random() < 0.4:
            target[self.axis(len(target))] = [self.random.choice([-1, -1, 0])]
        shape = self.add("Concat", *target, axis=0)
        return self.add("Reshape", x, shape, allowzero=self.random.randrange(2))

    step_reshape_again = step_reshape

    def step_flatten(self, x, rank):
        return self.add("Flatten", x, axis=self.axis(rank))

    def step_squeeze(self, x, rank):
        return self.add("Squeeze", x, [self.axis(rank)])

    def step_unsqueeze(self, x, rank):
        return self.add("Unsqueeze", x, [self.axis(rank + 1)])

    def step_transpose(self, x, rank):
        perm = self.random.sample(range(rank), rank)
        return self.add("Transpose", x, **self.random.choice([{"perm": perm}] * 3 + [{}]) or {})

    def step_softmax(self, x, rank):
        rows = self.add("Softmax", self.step_flatten(x, rank))
        return self.add("Reshape", rows, self.add("Shape", x), allowzero=1)

    def step_slice(self, x, rank):
        start = self.random.choice([[0], [0], [1], [-1], [-2], self.any_size()])
        end = self.random.choice([[END], [END], [-END], [-1], [2], self.any_size()])
        step = self.random.choice([1, 1, 2, 2 if end == [END] else -1])
        return self.add("Slice", x, start, end, [self.axis(rank)], [step])

    def step_gather(self, x, rank):
        indices = self.random.choice([0, -1, [1, 0], [0, -1, 1], [[0], [1]]])
        return self.add("Gather", x, indices, axis=self.axis(rank))

    def step_concat(self, x, rank):
        return self.add("Concat", x, self.random.choice([x, *self.tensors]), axis=self.axis(rank))

    def step_expand(self, x, rank):
        target = [
            self.random.choice([self.size(x, axis), [1], [-1], [2], self.any_size()])
            for axis in range(rank)
        ]
        shape = self.add("Concat", *target, axis=0)
        return self.add("Expand", x, self.add("Where", self.add("Equal", shape, -1), 1, shape))

    def step_pad(self, x, rank):
        before, after = self.random.choice([(0, 0), (1, -1), (0, 1)])
        return self.add("Pad", x, [before, after], np.float32(7), [self.axis(rank)])

    def step_arithmetic(self, x, rank):
        shape = self.random.choice([(), (1,), (4,), (1, 1, 1, 1)])
        other = self.random.choice([np.ones(shape, np.float32), *self.tensors])
        return self.add(self.random.choice(["Mul", "Sub"]), x, other)


def sizes_to_try(model):
    """Feeds, but for those that make a Reshape ambiguous: see "Limits" in docs/optimizer.md."""
    reshapes = [node for node in model.graph.node if node.op_type == "Reshape"]
    names = ["x", *(name for node in reshapes for name in (node.input[1], node.output[0]))]
    session = pyonnx.InferenceSession(model, optimize="none", outputs=names)
    for feeds in itertools.starmap(feeds_at, SIZES):
        values = answers(session.run, None, feeds)
        pairs = zip(values[1::2], values[2::2]) if values else ()
        if values and all(y.size or (target <= 0).sum() < 2 for target, y in pairs):
            yield feeds


def answers(run, *arguments):
    """None if the model doesn't work at these sizes."""
    try:
        return run(*arguments)
    except Exception:
        return None


@pytest.mark.parametrize("seed", range(150))
def test_simplified_equals_plain_wherever_plain_works(seed):
    model = RandomGraph(seed).model()
    plain = pyonnx.InferenceSession(model, optimize="none")
    simplified = pyonnx.InferenceSession(model, optimize="basic")
    for feeds in sizes_to_try(model):
        if (expected := answers(plain.run, None, feeds)) is not None:
            assert_same(simplified.run(None, feeds), expected)


@pytest.mark.parametrize("seed", range(150, 200))
def test_written_file_works_on_onnxruntime_wherever_the_original_does(seed):
    model = RandomGraph(seed).model()
    written = pyonnx.optimize(model)
    for feeds in sizes_to_try(model):
        if (expected := answers(run_onnxruntime, model, feeds)) is not None:
            assert_same(run_onnxruntime(written, feeds), expected)
