"""Helpers for the operators of ai.onnx.ml and for those on strings."""

import numpy as np
from onnx import numpy_helper

import pyonnx
from tests.support import assert_same, node_model, run, run_onnxruntime


def strings(*items):
    return np.array(items, object)


def ml_model(op_type, *inputs, version=3, **attrs):
    """A model of one ai.onnx.ml node, and its feeds. Arrays among the attributes become tensors."""
    attrs = {
        k: numpy_helper.from_array(v) if isinstance(v, np.ndarray) else v for k, v in attrs.items()
    }
    n_outputs = 2 if op_type.endswith("Classifier") else 1
    model, feeds = node_model(op_type, *inputs, domain="ai.onnx.ml", n_outputs=n_outputs, **attrs)
    model.opset_import[1].version = version
    return model, feeds


def check(model, feeds, **tolerances):
    """The outputs are onnxruntime's, and of the types that were inferred."""
    outputs = run(model, feeds)
    assert_same(outputs, run_onnxruntime(model, feeds), **tolerances)
    inferred = pyonnx.infer_shapes(model)
    for port, y in zip(model.graph.output, outputs):
        claimed = inferred[port.name]
        assert claimed.dtype == y.dtype and claimed.rank == y.ndim
        assert all(dim == size for dim, size in zip(claimed.dims, y.shape) if isinstance(dim, int))


def random_trees(rng, n_trees, depth, features, modes, prefix, targets):
    """The attributes of ragged trees with scattered node ids. Thresholds are small integers."""
    nodes, votes = [], []

    def grow(tree, ids, levels):
        node = {"treeids": tree, "nodeids": ids.pop(), "modes": "LEAF", "values": 0.0}
        node |= {"featureids": 0, "truenodeids": 0, "falsenodeids": 0}
        node["missing_value_tracks_true"] = int(rng.integers(2))
        nodes.append(node)
        if levels and rng.random() < 0.85:
            node["modes"] = f"BRANCH_{rng.choice(modes)}"
            node["featureids"] = int(rng.integers(features))
            node["values"] = float(rng.choice([-np.inf, -1, 0, 0, 1, 1, 2, np.inf]))
            node["falsenodeids"] = grow(tree, ids, levels - 1)
            node["truenodeids"] = grow(tree, ids, levels - 1)
        else:
            for target in targets:
                vote = {"treeids": tree, "nodeids": node["nodeids"], "ids": target}
                votes.append(vote | {"weights": float(rng.normal())})
        return node["nodeids"]

    for tree in range(n_trees):
        grow(3 * tree, [*(1 + rng.permutation(2 ** (depth + 1))).tolist(), 0], depth)
    return {
        f"{name}_{key}": [row[key] for row in rows]
        for name, rows in (("nodes", nodes), (prefix, votes))
        for key in rows[0]
    }


def edgy_rows(rng, rows, features, dtype=np.float32):
    """Values that fall on, beside and far from the thresholds of `random_trees`, or are missing."""
    values = [-np.inf, -1, -0.5, -0.0, 0, 1e-30, 1, 1.5, 2, np.inf, np.nan]
    return rng.choice(values, (rows, features)).astype(dtype)


COMPARISONS = ["LEQ", "LT", "GTE", "GT", "EQ", "NEQ"]
