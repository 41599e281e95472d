import numpy as np
import pytest

import pyonnx
from pyonnx.formats import read_model
from pyonnx.passes.outputs import freeze_defaults, select_outputs
from tests.support import assert_same, parse_model, sample

MODEL = parse_model("""g (float[2] a, float[2] b, float k) => (y) <float k = {3}> {
    inner = Mul(a, k) unread = Neg(inner) y = Frobnicate(inner, b) }""")
A = sample(2)


def test_inner_and_unread_values_need_only_their_own_nodes_and_inputs():
    session = pyonnx.InferenceSession(MODEL, outputs=["unread", "inner", "a"])
    assert [port.name for port in session.get_inputs()] == ["a"]
    assert_same(session.run(None, {"a": A}), [-3 * A, 3 * A, A])
    assert_same(session.run(["inner"], {"a": A, "k": np.array(2, np.float32)}), [2 * A])


@pytest.mark.parametrize(
    ("names", "message"),
    [(["iner"], "no value named 'iner'; did you mean 'inner'"), ([], "one or more"), ("y", "list")],
)
def test_wrong_names(names, message):
    with pytest.raises(pyonnx.InputError, match=message):
        select_outputs(read_model(MODEL), names)


def test_a_frozen_default_is_a_constant():
    model = read_model(MODEL)
    freeze_defaults(model)
    assert ([port.name for port in model.inputs], model.defaults) == (["a", "b"], {})
    assert model.graph.nodes[0].inputs[1].constant == 3
