"""Inferred types hold for every value that a run computes."""

import numpy as np
import pytest

import pyonnx
from benchmarks import corpus
from pyonnx.ir import OptionalType, SequenceType, TensorType, symbolic
from tests.node_cases import VARIANTS, faults_over

pytestmark = pytest.mark.full

VALUES_AT_ONCE = 400


def check_value(name, kind, value, named, seen):
    if isinstance(kind, OptionalType):
        kind = TensorType() if value is None else kind.element
    if isinstance(kind, SequenceType):
        assert isinstance(value, list), name
        for item in value:
            check_value(name, kind.element, item, named, {})
    elif isinstance(kind, TensorType) and kind != TensorType():
        claim = f"{name} is {TensorType.of(value)}, not {kind}"
        assert kind.dtype is None or kind.dtype == value.dtype, claim
        assert kind.shape is None or kind.rank == value.ndim, claim
        for dim, size in zip(kind.shape or (), value.shape):
            assert symbolic.evaluate(dim, named) in (size, None), claim
            assert seen.setdefault(dim, size) == size, claim


def check_model(model, feeds):
    types = pyonnx.infer_shapes(model)
    named, seen = {}, {}
    for name, feed in feeds.items():
        if isinstance(feed, np.ndarray) and isinstance(types[name], TensorType):
            named |= dict(zip(map(str, types[name].shape or ()), feed.shape))
    named.pop("?", None)
    names = list(types)
    for start in range(0, len(names), VALUES_AT_ONCE):
        wanted = names[start : start + VALUES_AT_ONCE]
        session = pyonnx.InferenceSession(model, optimize="none", outputs=wanted)
        for name, value in zip(wanted, session.run(None, feeds)):
            check_value(name, types[name], value, named, seen)


@pytest.mark.parametrize("variant", VARIANTS)
def test_node_cases(variant):
    assert faults_over(variant, check_model) == {}


@pytest.mark.download
@pytest.mark.parametrize("name", corpus.NAMES)
def test_corpus(name):
    model = corpus.get(name)
    check_model(model.path, model.inputs())
