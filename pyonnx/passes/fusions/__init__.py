"""The fusions, as sets of rules. Each set is one walk over the graph, in the order given here.

`STANDARD` and `FOR_FILES` make standard operators only. The others are for sessions: they make
the operators of `ops.fused`, or graphs that only suit our kernels. Attention goes before the
epilogues, which would take its mask for a residual.
"""

from pyonnx.passes.fusions import (
    activations,
    affine,
    attention,
    blocks,
    convolutions,
    epilogues,
    integer_products,
    normalization,
    products,
    projections,
    rotary,
    separable,
    softmax,
    standard_operators,
    statistics,
)
from pyonnx.passes.rewriter import RuleSet

STANDARD = RuleSet(
    statistics.mean,
    normalization.layer_norm,
    normalization.rms_norm,
    normalization.group_norm,
    normalization.norm_scale,
    normalization.norm_bias,
    normalization.norm_casts,
    activations.gelu,
    activations.gelu_tanh,
    activations.hard_swish,
    activations.hard_sigmoid,
    activations.reciprocal_sqrt,
    softmax.softmax,
    softmax.log_softmax,
    convolutions.fold_pad,
    convolutions.conv_1d,
    affine.fold_batch_norm,
    affine.fold_scale,
    affine.fold_bias,
    affine.fold_input_shift,
    affine.fold_input_scale,
    products.matmul_transpose,
    products.transpose_matmul,
    products.matmul_add,
    products.add_before_matmul,
    products.merge_biases,
    products.flattened_gemm,
)

FOR_FILES = RuleSet(attention.standard_attention, projections.concatenate_projections)

KERNELS = RuleSet(
    integer_products.scaled_matmul,
    attention.attention,
    attention.flattened_attention,
    standard_operators.attention_operator,
    standard_operators.rotary_operator,
    rotary.rotary,
    products.batched_matmul_transpose,
    blocks.block_weights,
    affine.lone_batch_norm,
    activations.silu,
)

EPILOGUES = RuleSet(
    epilogues.gemm_as_matmul,
    epilogues.product_add,
    epilogues.product_clamp,
    epilogues.product_activation,
    epilogues.add_layer_norm,
)

MERGES = RuleSet(
    projections.merge_projections, projections.merge_scaled_projections, separable.conv_pair
)
