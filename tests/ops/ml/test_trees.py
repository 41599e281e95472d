import numpy as np
import pytest

import pyonnx
from tests.ops.classical import COMPARISONS, check, edgy_rows, ml_model, random_trees
from tests.support import assert_same, run, run_onnxruntime

BOTH_SIDES = np.array([[0], [1]], np.float32)
STUMP = {
    "nodes_treeids": [0, 0, 0],
    "nodes_nodeids": [0, 1, 2],
    "nodes_modes": ["BRANCH_LEQ", "LEAF", "LEAF"],
    "nodes_featureids": [0, 0, 0],
    "nodes_values": [0.5, 0.0, 0.0],
    "nodes_truenodeids": [1, 0, 0],
    "nodes_falsenodeids": [2, 0, 0],
}


def stump(prefix, weights, ids=(0, 0)):
    votes = {"treeids": [0, 0], "nodeids": [1, 2], "ids": ids, "weights": weights}
    return STUMP | {f"{prefix}_{key}": column for key, column in votes.items()}


@pytest.fixture(params=[(), ("trees_kernel",)], ids=["native", "numpy"])
def predict(request):
    return lambda model, feeds: run(model, feeds, disable=request.param)


@pytest.mark.parametrize("aggregate", ["SUM", "AVERAGE", "MIN", "MAX"])
@pytest.mark.parametrize("seed", range(6))
def test_regressor_on_every_comparison_and_missing_values(predict, seed, aggregate):
    rng = np.random.default_rng(seed)
    targets = 1 + seed % 3
    trees = random_trees(rng, 7, 4, 5, COMPARISONS, "target", range(targets))
    case = ml_model(
        "TreeEnsembleRegressor",
        edgy_rows(rng, 50, 5, np.float64 if seed % 2 else np.float32),
        n_targets=targets,
        aggregate_function=aggregate,
        base_values=rng.normal(size=targets).tolist(),
        **trees,
    )
    assert_same(predict(*case), run_onnxruntime(*case))


@pytest.mark.parametrize("transform", ["NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO"])
@pytest.mark.parametrize(
    "labels", [{"classlabels_int64s": [7, -1, 3]}, {"classlabels_strings": list("bca")}]
)
@pytest.mark.parametrize("dtype", [np.float32, np.int64])
def test_classifier_of_several_classes(transform, labels, dtype):
    rng = np.random.default_rng(0)
    trees = random_trees(rng, 5, 3, 4, COMPARISONS, "class", range(3))
    x = rng.integers(-2, 3, (30, 4)).astype(dtype)
    check(*ml_model("TreeEnsembleClassifier", x, post_transform=transform, **labels, **trees))


@pytest.mark.parametrize(
    ("weights", "attrs"),
    [
        ([0.3, 0.8], {}),
        ([0.5, 0.6], {}),
        ([-0.3, 0.2], {}),
        ([-0.3, 0.2], {"post_transform": "LOGISTIC"}),
        ([-0.3, 0.2], {"post_transform": "LOGISTIC", "base_values": [-0.25]}),
    ],
)
def test_binary_classifier_with_one_score(predict, weights, attrs):
    attrs = attrs | stump("class", weights)
    case = ml_model("TreeEnsembleClassifier", BOTH_SIDES, classlabels_int64s=[5, 7], **attrs)
    assert_same(predict(*case), run_onnxruntime(*case))


def test_binary_label_is_the_class_with_the_higher_score(predict):
    """onnxruntime compares this margin with 0.5, since no weight is negative."""
    attrs = stump("class", [0.3, 0.8]) | {"post_transform": "LOGISTIC"}
    labels, scores = predict(
        *ml_model("TreeEnsembleClassifier", BOTH_SIDES, classlabels_int64s=[5, 7], **attrs)
    )
    assert labels.tolist() == [7, 7] and (scores[:, 1] > 0.5).all()


def test_binary_classifier_with_votes_for_each_class(predict):
    attrs = stump("class", [0.9, 0.8], ids=[1, 0])
    labels, scores = predict(
        *ml_model("TreeEnsembleClassifier", BOTH_SIDES, classlabels_int64s=[5, 7], **attrs)
    )
    assert labels.tolist() == [7, 5]
    np.testing.assert_allclose(scores, [[0, 0.9], [0.8, 0]])


def test_double_thresholds_are_not_rounded(predict):
    attrs = stump("target", None) | {
        "nodes_values": None,
        "nodes_values_as_tensor": np.array([1 + 1e-12, 0, 0]),
        "target_weights_as_tensor": np.array([10.0, 20.0]),
        "base_values_as_tensor": np.array([0.5]),
    }
    x = np.array([[1 + 1e-12], [1 + 2e-12]])
    (y,) = predict(*ml_model("TreeEnsembleRegressor", x, n_targets=1, **attrs))
    assert y.tolist() == [[10.5], [20.5]]


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
@pytest.mark.parametrize("missing_is_member", [0, 1])
def test_set_membership(predict, dtype, missing_is_member):
    x = np.array([[1], [2], [3], [4], [5], [np.nan]], dtype)
    (y,) = predict(
        *ml_model(
            "TreeEnsemble",
            x,
            version=5,
            n_targets=2,
            tree_roots=[0],
            nodes_modes=np.array([6, 6], np.uint8),
            nodes_featureids=[0, 0],
            nodes_splits=np.zeros(2, dtype),
            nodes_missing_value_tracks_true=[0, missing_is_member],
            nodes_trueleafs=[1, 1],
            nodes_truenodeids=[0, 1],
            nodes_falseleafs=[0, 1],
            nodes_falsenodeids=[1, 2],
            membership_values=np.array([4, 1, np.nan, 5, 3, 4, np.nan], dtype),
            leaf_targetids=[0, 1, 1],
            leaf_weights=np.array([10, 20, 30], dtype),
        )
    )
    missing = [0, 20 if missing_is_member else 30]
    assert_same([y], [np.array([[10, 0], [0, 30], [0, 20], [10, 0], [0, 20], missing], dtype)])


@pytest.mark.parametrize(("shape", "rows"), [((0, 1), 0), ((1,), 1)])
def test_no_rows_and_a_lone_row(predict, shape, rows):
    attrs = stump("class", [0.3, 0.8]) | {"classlabels_strings": ["no", "yes"]}
    labels, scores = predict(
        *ml_model("TreeEnsembleClassifier", np.ones(shape, np.float32), **attrs)
    )
    assert labels.tolist() == ["yes"] * rows and scores.shape == (rows, 2)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        ({"nodes_truenodeids": [0, 0, 0]}, "cycle"),
        ({"nodes_truenodeids": [9, 0, 0]}, "no node 9"),
        ({"nodes_nodeids": [0, 1, 1]}, "repeated"),
        ({"nodes_featureids": [4, 0, 0]}, "need 5 features"),
        ({"nodes_featureids": [-1, 0, 0]}, "feature -1"),
        ({"nodes_values": [0.5]}, "same length"),
        ({"nodes_modes": ["BRANCH", "LEAF", "LEAF"]}, "'BRANCH'"),
        ({"target_ids": [0, 1]}, "target 1"),
        ({"post_transform": "EXP"}, "'EXP'"),
    ],
)
def test_damaged_trees_are_refused(damage, message):
    attrs = stump("target", [1.0, 2.0]) | damage
    with pytest.raises(pyonnx.Error, match=f"tested.*{message}"):
        run(*ml_model("TreeEnsembleRegressor", BOTH_SIDES, n_targets=1, **attrs))
