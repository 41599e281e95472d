import functools
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx.parser
import pytest

import pyonnx
from pyonnx.generation.model import LanguageModel
from tests.generation.decoders import decoder, recurrent_decoder, switching_decoder
from tests.generation.folders import decoder_folder, first_decoder, translator_folder
from tests.support import run_onnxruntime

PROMPTS = [[3, 41, 7, 7, 19], [8], [5, 6, 7, 8, 9, 10, 11, 12, 13], [9, 9], [1, 2, 3, 4, 5]]
SOURCES = [[4, 5, 6, 7, 8], [30], [11, 2, 44]]
DECODERS = {
    "plain": decoder,
    "no positions": functools.partial(decoder, positions=False),
    "merged": functools.partial(decoder, "merged"),
    "group query": functools.partial(decoder, "group query"),
    "float16 group query": functools.partial(decoder, "group query", real="float16"),
    "recurrent": recurrent_decoder,
    "window": functools.partial(recurrent_decoder, window=3),
    "logits as a matrix": functools.partial(recurrent_decoder, token_axis=False),
}
decoders = pytest.mark.parametrize("kind", DECODERS)
layouts = pytest.mark.parametrize("merged", [True, False])


@pytest.fixture
def passes(monkeypatch):
    """The shape of the ids in each pass over the weights."""
    shapes, run = [], LanguageModel._pass

    def counted(*arguments):
        shapes.append(arguments[-1].shape)
        return run(*arguments)

    monkeypatch.setattr(LanguageModel, "_pass", counted)
    return shapes


@functools.cache
def session_for(kind):
    return pyonnx.InferenceSession(DECODERS[kind]())


def cold(kind, prompt, count=12, **options):
    return list(pyonnx.generate(session_for(kind), prompt, max_new_tokens=count, **options))


def opened(path, kind="plain", **options):
    return pyonnx.Generator(decoder_folder(path, DECODERS[kind]()), **options)


@decoders
def test_each_prompt_of_a_batch_gets_what_it_gets_alone(kind, tmp_path):
    generator, free = opened(tmp_path, kind), [cold(kind, prompt) for prompt in PROMPTS]
    assert generator.batch(PROMPTS, max_new_tokens=12) == free
    for stops in ([free[0][3], free[1][5]], [free[2][1]]):
        expected = [cold(kind, prompt, stop_tokens=stops) for prompt in PROMPTS]
        assert len(set(map(len, expected))) > 1
        assert generator.batch(PROMPTS, max_new_tokens=12, stop_tokens=stops) == expected


@decoders
def test_beams_of_a_batch_are_those_of_each_prompt(kind, tmp_path):
    generator, options = opened(tmp_path, kind), {"num_beams": 3, "stop_tokens": [6, 12, 31]}
    alone = [generator.batch([prompt], max_new_tokens=9, **options)[0] for prompt in PROMPTS]
    assert generator.batch(PROMPTS, max_new_tokens=9, **options) == alone


def test_a_seed_serves_each_prompt_as_if_alone(tmp_path):
    options = {"temperature": 2, "seed": 5}
    expected = [cold("plain", prompt, **options) for prompt in PROMPTS]
    assert opened(tmp_path).batch(PROMPTS, max_new_tokens=12, **options) == expected


@pytest.mark.parametrize("kind", ["plain", "group query"])
def test_a_batch_shares_each_pass_and_finished_prompts_leave(kind, tmp_path, passes):
    stop = cold(kind, PROMPTS[2])[3]
    passes.clear()
    replies = opened(tmp_path, kind).batch(PROMPTS, max_new_tokens=12, stop_tokens=[stop])
    assert passes[:4] == [(1, 1), (1, 2), (2, 5), (1, 9)]
    going = [sum(len(reply) >= n for reply in replies) for n in range(1, 12)]
    assert passes[4:] == [(rows, 1) for rows in going if rows]


def test_a_model_that_quantises_whole_tensors_serves_each_prompt_cold(tmp_path, passes):
    model = decoder()
    model.graph.node[-1].input[0] = "rounded"
    text = "c, s, z = DynamicQuantizeLinear(x2) rounded = DequantizeLinear(c, s, z)"
    for node in onnx.parser.parse_graph(f"g () => () {{ {text} }}").node:
        model.graph.node.insert(len(model.graph.node) - 1, node)
    pyonnx.Generator(decoder_folder(tmp_path, model)).batch([PROMPTS[0]] * 2, max_new_tokens=2)
    assert passes == [(1, 5), (1, 1)] * 2


TEN = "ten = Constant<value_int=10>()"
HIDDEN_SWITCH = f"{TEN} root = Neg(wide) bound = Neg(ten) long = Less(root, bound)"
SWITCHES = {
    "greater": (f"{TEN} long = Greater(wide, ten)", {}),
    "reversed": (f"{TEN} long = LessOrEqual(ten, wide)", {}),
    "last position": (f"{TEN} end = ReduceMax(less) long = Greater(end, ten)", {}),
    "difference": (
        f"{TEN} zero = Constant<value_int=0>() over = Sub(wide, ten) long = Greater(over, zero)",
        {},
    ),
    "longrope": (
        HIDDEN_SWITCH,
        {"rope_scaling": {"type": "longrope"}, "original_max_position_embeddings": 10},
    ),
    "su": (
        HIDDEN_SWITCH,
        {"rope_parameters": {"rope_type": "su", "original_max_position_embeddings": 10}},
    ),
    "dynamic": (
        HIDDEN_SWITCH,
        {"rope_scaling": {"type": "dynamic"}, "max_position_embeddings": 10, "context_length": 99},
    ),
}


@pytest.mark.parametrize("kind", SWITCHES)
def test_angles_that_depend_on_the_length_are_those_of_a_cold_call(kind, tmp_path):
    condition, config = SWITCHES[kind]
    model = switching_decoder(condition)
    session = pyonnx.InferenceSession(model)
    generator = pyonnx.Generator(decoder_folder(tmp_path, model, **config))
    prompts = [list(range(length)) for length in (2, 3, 8, 9, 10, 11, 12, 20, 24, 16, 11, 10, 4)]
    alone = [list(pyonnx.generate(session, prompt, max_new_tokens=5)) for prompt in prompts]
    assert generator.batch(prompts, max_new_tokens=5) == alone
    assert [list(generator.stream(prompt, max_new_tokens=5)) for prompt in prompts] == alone


def test_lengths_on_one_side_of_a_switch_still_share_passes_and_prefixes(tmp_path, passes):
    generator = pyonnx.Generator(
        decoder_folder(tmp_path, switching_decoder(SWITCHES["greater"][0]))
    )
    generator.batch([[1], [2, 3], [4] * 15, [5] * 20], max_new_tokens=2)
    next(generator.stream([5] * 23, max_new_tokens=1))
    assert passes == [(1, 1), (1, 2), (2, 1), (1, 15), (1, 20), (2, 1), (1, 3)]


def test_more_prompts_than_fit_in_a_pass(tmp_path):
    prompts = [[n % 50] * (1 + n % 3) for n in range(70)]
    expected = [cold("plain", prompt, 2) for prompt in prompts]
    assert opened(tmp_path).batch(prompts, max_new_tokens=2) == expected


@decoders
def test_a_reused_prefix_gives_the_tokens_of_a_cold_call(kind, tmp_path):
    generator, history = opened(tmp_path, kind), list(range(30))
    for edit in (lambda h: [*h, 4, 2], lambda h: h[:-3], lambda h: [*h[:20], 7], lambda h: [9, *h]):
        history = edit(history)
        for _ in range(2):
            reply = list(generator.stream(history, max_new_tokens=6))
            assert reply == cold(kind, history, 6)
        history += reply
    prompts = [[*history, 1], [*history, 2, 3], [*history, 4]]
    assert generator.batch(prompts, max_new_tokens=4) == [cold(kind, p, 4) for p in prompts]
    assert list(generator.stream(prompts[1], max_new_tokens=6)) == cold(kind, prompts[1], 6)


@pytest.mark.parametrize("kind", ["plain", "group query", "recurrent"])
@pytest.mark.parametrize(("reuse_bytes", "read"), [(1 << 20, 3), (10, 11), (0, 11)])
def test_only_what_is_new_is_read_if_the_cache_fits(kind, reuse_bytes, read, tmp_path, passes):
    generator = opened(tmp_path, kind, reuse_bytes=reuse_bytes)
    stream = generator.stream(PROMPTS[0], max_new_tokens=99)
    reply = [next(stream) for _ in range(4)]
    stream.close()
    next(generator.stream([*PROMPTS[0], *reply, 1, 2], max_new_tokens=1))
    assert passes[-1] == (1, read)


def test_threads_and_interleaved_streams_share_a_generator(tmp_path):
    generator, prompts = opened(tmp_path), [[1, 2, 3, n] for n in range(12)]
    expected = [cold("plain", prompt) for prompt in prompts]
    streams = [generator.stream(prompt, max_new_tokens=12) for prompt in prompts]
    assert [list(column) for column in zip(*zip(*streams))] == expected
    with ThreadPoolExecutor(4) as threads:
        replies = threads.map(lambda p: list(generator.stream(p, max_new_tokens=12)), prompts)
        assert list(replies) == expected


@pytest.mark.parametrize("window", [None, 3])
def test_state_that_is_replaced_or_drops_tokens(window):
    model, tokens, last = recurrent_decoder(window), [3, 1, 4, 1, 5], slice(None)
    state = [np.zeros((1, 1, 0, 8), np.float32), np.zeros((1, 8), np.float32)]
    for _ in range(9):
        feeds = {"past_key": state[0], "past_conv": state[1], "num_logits_to_keep": np.array(1)}
        logits, *state = run_onnxruntime(model, {"input_ids": np.array([tokens[last]])} | feeds)
        tokens, last = [*tokens, int(logits.argmax())], slice(-1, None)
    assert cold("window" if window else "recurrent", tokens[:5], 9) == tokens[5:]


@functools.cache
def uncached():
    return pyonnx.InferenceSession(first_decoder())


def log_chances(source, tokens):
    """Of the token after these, from the decoder that takes no cache."""
    words = next(t for t in first_decoder().graph.initializer if t.name == "words")
    table = np.frombuffer(words.raw_data, np.float32).reshape(words.dims)
    logits = uncached()(
        input_ids=[tokens],
        encoder_attention_mask=[[1] * len(source)],
        encoder_hidden_states=np.tanh(table[source])[None],
    )["logits"][0, -1]
    return logits - np.logaddexp.reduce(logits)


def translated(source, prompt, count):
    tokens = list(prompt)
    for _ in range(count):
        tokens.append(int(log_chances(source, tokens).argmax()))
    return tokens[len(prompt) :]


@layouts
def test_an_encoder_decoder(merged, tmp_path):
    generator = pyonnx.Generator(translator_folder(tmp_path, merged, decoder_start_token_id=7))
    prompts = [None, [7, 3, 9], [7]]
    expected = [translated(source, prompt or [7], 6) for source, prompt in zip(SOURCES, prompts)]
    feeds = [{"input_ids": [source]} for source in SOURCES]
    for prompt, inputs, tokens in zip(prompts, feeds, expected):
        assert list(generator.stream(prompt, encoder_inputs=inputs, max_new_tokens=6)) == tokens
    ids = np.array([source + [0] * (5 - len(source)) for source in SOURCES])
    for inputs in (feeds, {"input_ids": ids, "attention_mask": (ids > 0).astype(np.int64)}):
        assert generator.batch(prompts, encoder_inputs=inputs, max_new_tokens=6) == expected


@layouts
def test_beams_keep_the_likeliest_sequences(merged, tmp_path):
    def searched(source):
        beams = [(0.0, [0])]
        for _ in range(6):
            beams = [
                (score + chance, [*tokens, token])
                for score, tokens in beams
                for token, chance in enumerate(log_chances(source, tokens))
            ]
            beams = sorted(beams, reverse=True)[:4]
        return beams[0][1][1:]

    generator = pyonnx.Generator(translator_folder(tmp_path, merged))
    feeds, expected = [{"input_ids": source} for source in SOURCES], list(map(searched, SOURCES))
    assert expected != generator.batch(encoder_inputs=feeds, max_new_tokens=6)
    assert generator.batch(encoder_inputs=feeds, max_new_tokens=6, num_beams=4) == expected
    assert generator.batch(encoder_inputs=feeds[:1], max_new_tokens=6, num_beams=4) == expected[:1]


@pytest.mark.parametrize(
    ("wrong", "message"),
    [
        ({"encoder_inputs": None}, "has an encoder.*'input_ids'"),
        ({"encoder_inputs": {"ids": [[1]]}}, "input_ids"),
        ({"encoder_inputs": {"input_ids": [[1], [2]]}}, "has 2 for 1"),
        ({"encoder_inputs": {"input_ids": [[1], [2, 3]]}}, "unequal lengths"),
        ({"prompts": [1, 2]}, "has 1 for 2"),
        ({"prompts": [1]}, r"prompts\[0\] must be a sequence"),
        ({"prompts": [[]]}, "empty"),
        ({"num_beams": 0}, "num_beams"),
        ({"num_beams": 2, "top_k": 3}, "beams don't sample"),
        ({"early_stopping": "yes"}, "early_stopping"),
        ({"length_penalty": float("nan")}, "length_penalty"),
    ],
)
def test_a_wrong_argument_is_named(wrong, message, tmp_path):
    right = {"prompts": [None], "encoder_inputs": {"input_ids": [[1]]}, "max_new_tokens": 1}
    with pytest.raises(pyonnx.InputError, match=message):
        pyonnx.Generator(translator_folder(tmp_path)).batch(**right | wrong)
