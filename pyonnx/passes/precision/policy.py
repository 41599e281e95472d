"""Which operators may work on 16-bit values. docs/precision.md shows this table."""

from __future__ import annotations

from pyonnx.ir import Node

SAFE = "safe"  # May read and write 16-bit activations.
FLOAT32 = "float32"  # Must compute in float32, though it may read narrow weights.
OTHER = "other"  # Is in no list, and so computes in float32 too.

# Each class has groups of operator types, without their domains.
POLICY = {
    SAFE: {
        "arithmetic": "Add Sub Mul Div Abs Neg Sqrt Reciprocal Clip Erf",
        "activations": "Relu LeakyRelu PRelu ThresholdedRelu Sigmoid HardSigmoid HardSwish Tanh "
        "Gelu Swish Mish Softplus Softsign Elu Selu Celu",
        "normalisations": "LayerNormalization RMSNormalization BatchNormalization "
        "GroupNormalization InstanceNormalization Softmax LogSoftmax",
        "movement": "Transpose Reshape Concat Slice Split Squeeze Unsqueeze Flatten Identity "
        "Expand Tile DepthToSpace SpaceToDepth Dropout",
        "attention": "Attention MultiHeadAttention RotaryEmbedding",
    },
    FLOAT32: {
        "products": "MatMul Gemm Einsum Conv ConvTranspose",
        "reductions": "ReduceSum ReduceMean ReduceMax ReduceMin ReduceProd ReduceSumSquare "
        "ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp CumSum",
        "pools": "MaxPool AveragePool LpPool GlobalMaxPool GlobalAveragePool GlobalLpPool",
        "wide ranges": "Pow Exp Log",
    },
}

# Fused and vendors' operators have the class of the standard one that they stand for.
_STANDS_FOR = {
    "AddLayerNormalization": "LayerNormalization",
    "SkipLayerNormalization": "LayerNormalization",
    "SimplifiedLayerNormalization": "RMSNormalization",
    "SkipSimplifiedLayerNormalization": "RMSNormalization",
    "GroupNorm": "GroupNormalization",
    "BiasGelu": "Gelu",
    "FastGelu": "Gelu",
    "QuickGelu": "Swish",
    "Rotary": "RotaryEmbedding",
    "ConvPair": "Conv",
    "FusedConv": "Conv",
    "FusedGemm": "Gemm",
    "FusedMatMul": "MatMul",
}
_RECURRENT = ("RNN", "GRU", "LSTM")
_GROUPS = {
    op_type: (name, group)
    for name, groups in POLICY.items()
    for group, op_types in groups.items()
    for op_type in op_types.split()
}


def standard_type(node: Node) -> str:
    return _STANDS_FOR.get(node.op_type, node.op_type)


def op_types(node: Node) -> list[str]:
    """The operators that a node applies: several for an elementwise chain."""
    links = node.attrs.get("links", ()) if node.op == "pyonnx.Elementwise" else ()
    return [link.op for link in links] or [standard_type(node)]


def classify(node: Node) -> str:
    """SAFE, FLOAT32 or OTHER. A chain is safe only if all its links are."""
    classes = {_GROUPS.get(op_type, (OTHER, ""))[0] for op_type in op_types(node)}
    return next(name for name in (FLOAT32, OTHER, SAFE) if name in classes)


def group(node: Node) -> str:
    """The node's group in the table, or an empty string."""
    return _GROUPS.get(op_types(node)[-1], (OTHER, ""))[1]


def weight_positions(node: Node) -> tuple[int, ...]:
    """The inputs that the node's kernel packs, if they are constant."""
    if node.op in _RECURRENT:
        return 1, 2
    return (1,) if node.op in ("MatMul", "Gemm", "Conv", "ConvTranspose") else ()


def count_activations(node: Node) -> int:
    """How many of a safe node's first inputs may be narrow. The rest are scales, masks or axes."""
    if group(node) in ("arithmetic", "activations") or node.op == "Concat":
        return len(node.inputs)
    return {"Attention": 3, "AddLayerNormalization": 2}.get(node.op_type, 1)


def has_weights(node: Node) -> bool:
    """Whether the node multiplies by operands that its kernel may store narrow."""
    return group(node) == "products" or node.op in _RECURRENT
