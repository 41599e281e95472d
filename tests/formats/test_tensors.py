import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

from pyonnx import ModelError, OutOfMemoryError, UnsupportedError
from pyonnx.formats import read_model
from pyonnx.ir import dtypes
from tests.support import make_model

NUMERIC = [element for element in dtypes.ELEMENTS if element.onnx_name != "string"]


def read_initializer(tensor, serialise=True):
    model = make_model([], {}, ["w"])
    is_dense = isinstance(tensor, TensorProto)
    (model.graph.initializer if is_dense else model.graph.sparse_initializer).append(tensor)
    return read_model(model.SerializeToString() if serialise else model).graph.outputs[0].constant


def assert_identical(actual, expected):
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    assert actual.tobytes() == expected.tobytes()
    assert not actual.flags.writeable


def test_every_element_type_is_known():
    assert {e.code for e in dtypes.ELEMENTS} == set(TensorProto.DataType.values()) - {0}


@pytest.mark.parametrize("element", NUMERIC, ids=lambda element: element.onnx_name)
@pytest.mark.parametrize("shape", [(), (0, 2), (5,), (3, 9)])
def test_raw_and_typed_fields(element, shape):
    dtype = dtypes.from_code(element.code)
    numbers = np.random.default_rng(0).uniform(-1, 1, shape) * min(element.bits, 6)
    is_unsigned = element.onnx_name.startswith("uint") or element.onnx_name == "float8e8m0"
    array = np.asarray(np.abs(numbers) if is_unsigned else numbers).astype(dtype)
    typed = helper.make_tensor("w", element.code, shape, array.ravel())
    for tensor in (numpy_helper.from_array(array, "w"), typed):
        for serialise in (True, False):
            assert_identical(read_initializer(tensor, serialise), numpy_helper.to_array(tensor))


@pytest.mark.parametrize("dtype", [np.int8, np.int32, np.int64, np.uint16, np.uint32, np.uint64])
def test_integer_limits_in_typed_fields(dtype):
    array = np.array([np.iinfo(dtype).min, np.iinfo(dtype).max], dtype)
    tensor = helper.make_tensor("w", dtypes.to_code(array.dtype), [2], array.tolist())
    assert_identical(read_initializer(tensor), array)


def test_strings():
    array = np.array([["", "añ"], ["模型", "a\0"]], object)
    assert read_initializer(numpy_helper.from_array(array, "w")).tolist() == array.tolist()


def test_any_nonzero_byte_is_true():
    tensor = TensorProto(name="w", data_type=TensorProto.BOOL, dims=[3], raw_data=b"\0\2\xff")
    assert_identical(read_initializer(tensor), np.array([False, True, True]))


@pytest.mark.parametrize(
    ("fields", "complaint"),
    [
        ({"raw_data": bytes(20)}, "20 bytes.*24 bytes"),
        ({"raw_data": bytes(28)}, "28 bytes.*24 bytes"),
        ({"float_data": [1, 2]}, "8 bytes"),
        ({"int64_data": [1, 2, 3]}, "0 bytes"),
        ({"dims": [-2, -3], "raw_data": bytes(24)}, "negative"),
        ({"dims": [2**62, 2**62, 0]}, "can't be read"),
        ({"data_type": 0}, "no element type"),
        ({"data_type": TensorProto.STRING, "string_data": [b"a"]}, "1 strings"),
    ],
)
def test_invalid_tensor(fields, complaint):
    tensor = TensorProto(**{"name": "w", "data_type": TensorProto.FLOAT, "dims": [2, 3]} | fields)
    with pytest.raises(ModelError, match=f"tensor 'w' .*{complaint}"):
        read_initializer(tensor)


def test_unknown_element_type():
    with pytest.raises(UnsupportedError, match=r"'w'.*element type 99"):
        read_initializer(TensorProto(name="w", data_type=99))


def sparse(indices, dims=(2, 3)):
    values = numpy_helper.from_array(np.array([5, 7], np.float32), "w")
    return helper.make_sparse_tensor(values, numpy_helper.from_array(np.array(indices)), dims)


@pytest.mark.parametrize("indices", [[1, 5], [[0, 1], [1, 2]]])
def test_sparse(indices):
    dense = np.array([[0, 5, 0], [0, 0, 7]], np.float32)
    assert_identical(read_initializer(sparse(indices)), dense)
    node = helper.make_node("Constant", [], ["y"], sparse_value=sparse(indices))
    assert_identical(read_model(make_model([node], {}, ["y"])).graph.outputs[0].constant, dense)


@pytest.mark.parametrize("indices", [[1, 6], [-1, 2], [[0, 3], [1, 2]], [1], [[0], [1]], [0.5, 1]])
def test_invalid_sparse_indices(indices):
    with pytest.raises(ModelError, match="sparse tensor 'w'"):
        read_initializer(sparse(indices))


def test_sparse_tensor_too_large_to_densify():
    with pytest.raises(OutOfMemoryError, match="'w'"):
        read_initializer(sparse([0, 1], dims=(2**30, 2**29)))


@pytest.mark.parametrize(
    ("attribute", "expected"),
    [
        ({"value_float": 0.5}, np.array(0.5, np.float32)),
        ({"value_floats": [0.5, 2.0]}, np.array([0.5, 2], np.float32)),
        ({"value_int": -3}, np.array(-3)),
        ({"value_ints": [2**62 + 1]}, np.array([2**62 + 1])),
        ({"value_string": "é"}, np.array("é", object)),
        ({"value_strings": ["a", "b"]}, np.array(["a", "b"], object)),
    ],
)
def test_constant_nodes_become_constants(attribute, expected):
    model = make_model([onnx.helper.make_node("Constant", [], ["y"], **attribute)], {}, ["y"])
    graph = read_model(model.SerializeToString()).graph
    assert not graph.nodes
    np.testing.assert_array_equal(graph.outputs[0].constant, expected, strict=True)
