"""Scalers, encoders and maps."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper

import pyonnx
from pyonnx.ops import OPERATORS
from tests.ops.classical import check, ml_model, strings
from tests.support import assert_same, run, run_onnxruntime, sample

FLOATS = np.array([[1, np.nan, -3], [0, 0, 0], [np.nan, 2.5, 7]], np.float32)
INTS = np.array([[4, -1, 2**60 + 1], [0, 2**60, 4]])
WORDS = strings(["b", "?"], ["a", "é"])


@pytest.mark.parametrize(
    ("op_type", "inputs", "attrs"),
    [
        ("Scaler", [FLOATS], {"offset": [1.0, 2.0, 3.0], "scale": [0.1, 0.2, 0.3]}),
        ("Scaler", [np.arange(4)], {"offset": [1.5], "scale": [0.1]}),
        ("Scaler", [1e8 + sample(2, 1, dtype=np.float64)], {"offset": [1e8], "scale": [2.0]}),
        *(("Normalizer", [np.nan_to_num(FLOATS)], {"norm": norm}) for norm in ("MAX", "L1", "L2")),
        ("Normalizer", [np.array([-3, 4], np.int32)], {"norm": "L2"}),
        ("Binarizer", [np.nan_to_num(FLOATS)], {"threshold": 1.0}),
        (
            "Imputer",
            [FLOATS],
            {"imputed_value_floats": [7.0, 8.0, 9.0], "replaced_value_float": np.nan},
        ),
        ("Imputer", [INTS], {"imputed_value_int64s": [9], "replaced_value_int64": 2**60}),
        ("ArrayFeatureExtractor", [sample(2, 3, 4), np.array([[3, 0], [0, 1]])], {}),
        ("ArrayFeatureExtractor", [strings("a", "b"), np.array(1)], {}),
        (
            "FeatureVectorizer",
            [sample(2, 3), sample(2, 2, 2), sample(2, 1)],
            {"inputdimensions": [2, 4, 3]},
        ),
        ("OneHotEncoder", [WORDS], {"cats_strings": ["a", "é", "b"]}),
        ("OneHotEncoder", [np.array([2.7, -0.5, 5], np.float32)], {"cats_int64s": [2, 0]}),
        ("CategoryMapper", [WORDS], {"cats_strings": ["a", "b"], "cats_int64s": [4, 2**60]}),
        ("CategoryMapper", [INTS], {"cats_strings": ["a", "b"], "cats_int64s": [4, 2**60]}),
        (
            "LabelEncoder",
            [WORDS],
            {"version": 1, "classes_strings": ["a", "b"], "default_int64": 9},
        ),
        ("LabelEncoder", [INTS], {"version": 1, "classes_strings": ["a", "b"]}),
        (
            "LabelEncoder",
            [FLOATS],
            {"version": 4, "keys_floats": [np.nan, 2.5], "values_strings": ["?", "x"]},
        ),
        (
            "LabelEncoder",
            [INTS],
            {"keys_int64s": [2**60], "values_floats": [0.1], "default_float": 3.0},
        ),
        (
            "LabelEncoder",
            [WORDS],
            {
                "version": 4,
                "keys_tensor": strings("é"),
                "values_tensor": np.array([0.1]),
                "default_tensor": np.array([0.7]),
            },
        ),
    ],
)
def test_against_onnxruntime(op_type, inputs, attrs):
    check(*ml_model(op_type, *inputs, **attrs))


def test_the_last_of_a_repeated_key_counts():
    case = ml_model(
        "LabelEncoder", np.array(1), version=4, keys_int64s=[1, 1], values_int64s=[5, 6]
    )
    assert_same(run(*case), [np.array(6)])


@pytest.mark.parametrize("x", [sample(2), sample(3, 2), sample(0, 2)])
def test_zip_map(x):
    (rows,) = run(*ml_model("ZipMap", x, classlabels_int64s=[7, 3]))
    assert rows == [{7: first, 3: second} for first, second in x.reshape(-1, 2).tolist()]


def map_model(op_type, element, **attrs):
    kind = helper.make_map_type_proto(TensorProto.INT64, helper.make_tensor_type_proto(element, []))
    model, _ = ml_model(op_type, np.zeros(1), **attrs)
    model.graph.input[0].type.CopyFrom(kind)
    return model


@pytest.mark.parametrize(
    ("op_type", "attrs"),
    [
        ("CastMap", {}),
        ("CastMap", {"cast_to": "TO_INT64", "map_form": "SPARSE", "max_map": 5}),
        ("DictVectorizer", {"int64_vocabulary": [3, 2]}),
    ],
)
def test_maps_of_floats(op_type, attrs):
    model, feeds = map_model(op_type, TensorProto.FLOAT, **attrs), {"x0": {3: 1.5, 1: -2.75}}
    assert_same(run(model, feeds), run_onnxruntime(model, feeds))


@pytest.mark.parametrize(
    ("op_type", "attrs", "expected"),
    [
        ("CastMap", {"map_form": "SPARSE", "max_map": 4}, np.array([[0, -2, 0, 1.5]], np.float32)),
        ("CastMap", {"cast_to": "TO_STRING"}, strings(["-2", "1.5"])),
        ("DictVectorizer", {"int64_vocabulary": [1, 2, 3]}, strings(["-2", "", "1.5"])),
    ],
)
def test_maps_of_strings(op_type, attrs, expected):
    model = map_model(op_type, TensorProto.STRING, **attrs)
    assert_same(run(model, {"x0": {3: "1.5", 1: "-2"}}), [expected])


def test_a_map_keeps_its_declared_dtype_in_an_opset_to_come():
    model = map_model("DictVectorizer", TensorProto.FLOAT, int64_vocabulary=[1, 2])
    next(opset for opset in model.opset_import if opset.domain == "ai.onnx.ml").version = 99
    with pytest.warns(UserWarning, match="newer than pyonnx knows"):
        assert_same(run(model, {"x0": {2: 0.5}}), [np.array([[0, 0.5]], np.float32)])


def test_a_map_of_doubles_stays_exact():
    model = map_model("DictVectorizer", TensorProto.DOUBLE, int64_vocabulary=[1, 2])
    assert_same(run(model, {"x0": {2: 0.1}}), [np.array([[0, 0.1]])], rtol=0, atol=0)


@pytest.mark.parametrize(
    ("op_type", "inputs", "attrs", "message"),
    [
        ("OneHotEncoder", [WORDS], {"cats_strings": ["a", "b"], "zeros": 0}, "'\\?' is not one"),
        ("Scaler", [FLOATS], {"offset": [1.0, 2.0], "scale": [1.0, 2.0]}, "3 features"),
        ("ArrayFeatureExtractor", [FLOATS, np.array([3])], {}, "index 3"),
        (
            "LabelEncoder",
            [INTS],
            {"keys_strings": ["a"], "values_int64s": [1]},
            "keys are of type string",
        ),
        ("LabelEncoder", [INTS], {"keys_int64s": [1, 2], "values_int64s": [1]}, "2 keys"),
        ("ZipMap", [FLOATS], {"classlabels_int64s": [1]}, "3 columns"),
    ],
)
def test_misfits_are_refused(op_type, inputs, attrs, message):
    with pytest.raises(pyonnx.Error, match=f"tested.*{message}"):
        run(*ml_model(op_type, *inputs, **attrs))


def test_every_version_of_every_operator_is_accepted():
    for schema in onnx.defs.get_all_schemas_with_history():
        if schema.domain == "ai.onnx.ml":
            operator = OPERATORS[f"{schema.domain}.{schema.name}"]
            form = operator.expansion(schema.since_version) or operator.form
            assert form.takes_any_attribute or form.attributes >= set(schema.attributes), (
                schema.name
            )
