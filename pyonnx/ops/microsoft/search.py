"""GreedySearch, BeamSearch and WhisperBeamSearch, which hold a whole loop of generation."""

from __future__ import annotations

from typing import Any

from pyonnx.ir import Graph, Node, Value
from pyonnx.ops.core.common import check_choice
from pyonnx.ops.core.registry import MICROSOFT, composite
from pyonnx.ops.fused.search import search
from pyonnx.ops.fused.search_models import GPT, T5, WHISPER, read_layout
from pyonnx.ops.microsoft.refusals import refuse_unless

_LENGTHS = "input_ids", "max_length", "min_length"
_BEAMS = "num_beams", "num_return_sequences", "length_penalty"
_RULES = "repetition_penalty", "vocab_mask", "prefix_vocab_mask", "attention_mask"
_GREEDY_INPUTS = *_LENGTHS, *_RULES
_BEAM_INPUTS = *_LENGTHS, *_BEAMS, *_RULES, "decoder_input_ids", "logits_processor"
_WHISPER_INPUTS = *_BEAM_INPUTS, "cross_qk_layer_head", "extra_decoding_ids", "temperature"


def _as_search(
    names: tuple[str, ...], inputs: tuple[Value | None, ...], attrs: dict[str, Any], n_outputs: int
) -> tuple[Value, ...]:
    """The attributes keep their order, since that of the captures follows it."""
    graphs = {name: attr for name, attr in attrs.items() if isinstance(attr, Graph)}
    n_operands = len(inputs) - sum(len(graph.captures) for graph in graphs.values())
    if n_operands > len(names):
        raise ValueError(f"it has {n_operands} inputs, but takes at most {len(names)}")
    given = dict(zip(names, inputs[:n_operands]))
    for name in "input_ids", "max_length", "num_beams":
        if name in names and given.get(name) is None:
            raise ValueError(f"its input {name} is required")
    model_type = attrs["model_type"]
    check_choice("model_type", model_type, GPT, T5, WHISPER)
    if "decoder" not in graphs or ("encoder" in graphs) == (model_type == GPT):
        raise ValueError("it needs a decoder, and an encoder unless model_type is 0")
    lacking = ["cross_qk_layer_head", "extra_decoding_ids"]
    lacking += ["decoder_input_ids"] * (model_type != WHISPER)
    refuse_unless(None, **{name: given.get(name) for name in lacking})
    refuse_unless(None, init_decoder=None if model_type == GPT else graphs.get("init_decoder"))
    refuse_unless(0, decoder_output_cross_qk=attrs.pop("decoder_output_cross_qk", 0))
    operands = [given.get(name) for name in (*_BEAM_INPUTS, "temperature")]
    attrs["layout"] = read_layout(graphs, model_type)
    return Node(search.name, [*operands, *inputs[n_operands:]], attrs, n_outputs).outputs


@composite("GreedySearch", domain=MICROSOFT)
def greedy_search(*inputs: Value | None, **attrs: Any) -> Value:
    return _as_search(_GREEDY_INPUTS, inputs, {"model_type": GPT} | attrs, 1)[0]


@composite("BeamSearch", domain=MICROSOFT)
def beam_search(*inputs: Value | None, n_outputs: int, **attrs: Any) -> tuple[Value, ...]:
    return _as_search(_BEAM_INPUTS, inputs, {"model_type": GPT} | attrs, min(n_outputs, 3))


@composite("WhisperBeamSearch", domain=MICROSOFT)
def whisper_beam_search(*inputs: Value | None, n_outputs: int, **attrs: Any) -> tuple[Value, ...]:
    if n_outputs > 3:
        raise NotImplementedError("it has the output cross_qk or non_speech_probs")
    return _as_search(_WHISPER_INPUTS, inputs, {"model_type": WHISPER} | attrs, n_outputs)
