"""Small seeded decoders in each convention, and the loop that people write by hand for them."""

import numpy as np
import onnx
import onnx.parser
from onnx import helper

from tests.support import make_model, sample
from tests.text_models import text_model

VOCABULARY, CONTEXT, LAYERS, HEADS, SIZE = 50, 400, 2, 2, 16
HIDDEN = HEADS * SIZE
PASTS = [f"past_key_values.{n}.{part}" for n in range(LAYERS) for part in ("key", "value")]
PRESENTS = [name.replace("past_key_values", "present") for name in PASTS]

_POSITIONS = """
    cached = Shape<start=2, end=3>(past_key0) first = Squeeze(cached)
    shape = Shape<start=1>(input_ids) count = Squeeze(shape) total = Add(first, count)
    rows = Range(first, total, 1) columns = Range(0, total, 1)
    tall = Unsqueeze(rows, [1]) causal = LessOrEqual(columns, tall)"""
_SPLIT_HEADS = """
    {name}4_{n} = Reshape({name}{n}, [0, 0, 2, 16])
    {name}h{n} = Transpose<perm=[0,2,1,3]>({name}4_{n})"""
_SPELLED_OUT = """
    kt{n} = Transpose<perm=[0,1,3,2]>(key{n}) s{n} = MatMul(qh{n}, kt{n})
    m{n} = Where(visible, s{n}, lowest) w{n} = Softmax(m{n}) ah{n} = MatMul(w{n}, value{n})
    at{n} = Transpose<perm=[0,2,1,3]>(ah{n}) a{n} = Reshape(at{n}, [0, 0, 32])"""
_GROUP_QUERY = """
    a{n}, key{n}, value{n} = com.microsoft.GroupQueryAttention
        <num_heads=2, kv_num_heads=2, do_rotary=1>
        (q{n}, k{n}, v{n}, past_key{n}, past_value{n}, last, length, cos, sin)"""


def _layer(n, style):
    text = " ".join(f"{name}{n} = MatMul(x{n}, w{name}{n})" for name in "qkv")
    if style == "group query":
        text += _GROUP_QUERY.format(n=n)
    else:
        text += "".join(_SPLIT_HEADS.format(name=name, n=n) for name in "qkv")
        for part in ("key", "value"):
            new = f"{part[0]}h{n}"
            joined = f"Concat<axis=2>(past_{part}{n}, {new})"
            text += f" {part}{n} = {f'Identity({new})' if style == 'no past' else joined}"
        text += _SPELLED_OUT.format(n=n)
    return f"{text} o{n} = MatMul(a{n}, wo{n}) r{n} = Add(o{n}, x{n}) x{n + 1} = Tanh(r{n})"


def _text(style, positions, mask):
    text = "words = Gather(embeddings, input_ids)"
    if style == "group query":
        text += """ x0 = Identity(words)
            seen = ReduceSum<keepdims=0>(attention_mask, [1]) less = Sub(seen, 1)
            last = Cast<to=6>(less)
            wide = Shape<start=1>(attention_mask) length = Cast<to=6>(wide)"""
    else:
        text += f"{_POSITIONS} places = Gather(table, {'position_ids' if positions else 'rows'})"
        text += " x0 = Add(words, places) "
        masked = """flags = Cast<to=9>(attention_mask) real = Unsqueeze(flags, [1, 2])
            visible = And(causal, real)"""
        text += masked if mask else "visible = Identity(causal)"
    layers = " ".join(_layer(n, style) for n in range(LAYERS))
    return f"{text} {layers} logits = MatMul(x{LAYERS}, head)"


def decoder(style="plain", positions=True, mask=True, real="float32", integer="int64", **shapes):
    """`style` is "plain", "merged" or "group query". `shapes` overrides those of inputs."""
    positions &= style != "group query"
    tokens = ["input_ids", *["attention_mask"] * mask, *["position_ids"] * positions]
    feeds = {name: np.zeros((1, 1), integer) for name in tokens}
    feeds |= {name: np.zeros((1, HEADS, 0, SIZE), real) for name in PASTS}
    free = {name: ["batch", name] for name in tokens}
    free |= dict.fromkeys(PASTS, shapes.pop("past", ["batch", HEADS, "past", SIZE]))
    angles = np.arange(CONTEXT)[:, None] * 0.1 ** np.arange(SIZE // 2)
    weights = {
        "embeddings": sample(VOCABULARY, HIDDEN),
        "table": sample(CONTEXT, HIDDEN),
        "head": sample(HIDDEN, VOCABULARY),
        "cos": np.cos(angles),
        "sin": np.sin(angles),
        "lowest": np.array(-np.inf),
    }
    for seed, name in enumerate(f"w{name}{n}" for name in "qkvo" for n in range(LAYERS)):
        weights[name] = sample(HIDDEN, HIDDEN, seed=seed) / 5
    weights = {name: array.astype(real) for name, array in weights.items()}
    outputs = ["logits", *PRESENTS]

    def graph(style):
        text = _text(style, positions, mask)
        built = text_model(text, feeds, " ".join(outputs), weights, shapes=free | shapes)
        short = [f"{part}{n}" for n in range(LAYERS) for part in ("key", "value")]
        names = dict(zip(short, PRESENTS)) | {f"past_{a}": b for a, b in zip(short, PASTS)}
        for node in built.graph.node:
            node.input[:] = [names.get(name, name) for name in node.input]
            node.output[:] = [names.get(name, name) for name in node.output]
        return built

    if style != "merged":
        return graph(style)
    branches = {"then_branch": graph("plain").graph, "else_branch": graph("no past").graph}
    for branch in branches.values():
        del branch.input[:]
    choice = helper.make_node("If", ["use_cache_branch"], outputs, **branches)
    feeds["use_cache_branch"] = np.zeros(1, bool)
    return make_model([choice], feeds, outputs, opset=18, shapes=free | shapes)


def switching_decoder(condition):
    """Has other angles in a pass for which `condition`, a text that reads `wide`, makes `long`."""
    model = decoder("group query")
    for node in model.graph.node:
        node.input[:] = [f"{name}_now" if name in ("cos", "sin") else name for name in node.input]
    text = f"{condition} cos_now = Where(long, sin, cos) sin_now = Where(long, cos, sin)"
    place = next(n for n, node in enumerate(model.graph.node) if "wide" in node.output) + 1
    for node in reversed(onnx.parser.parse_graph(f"g () => () {{ {text} }}").node):
        model.graph.node.insert(place, node)
    return model


def greedy_by_hand(model, run, prompt, count):
    """`run(feeds)` gives the model's outputs."""
    dtypes = {
        port.name: onnx.helper.tensor_dtype_to_np_dtype(port.type.tensor_type.elem_type)
        for port in model.graph.input
    }
    tokens, past, cache = list(prompt), 0, [np.zeros((1, HEADS, 0, SIZE))] * len(PASTS)
    for _ in range(count):
        values = dict(zip(PASTS, cache)) | {
            "input_ids": [tokens[past:]],
            "attention_mask": [[1] * len(tokens)],
            "position_ids": [range(past, len(tokens))],
            "use_cache_branch": [past > 0],
        }
        logits, *cache = run({name: np.asarray(values[name], dtypes[name]) for name in dtypes})
        past = len(tokens)
        tokens.append(int(logits[0, -1].argmax()))
    return tokens[len(prompt) :]


def recurrent_decoder(window=None, token_axis=True):
    """Has a state of a fixed size beside its cache, which may keep only `window` tokens."""
    waves = "Sin(both)" if token_axis else "Sin(rows)"
    kept = f"Slice(all, [{-window}], [1000], [2])" if window else "Identity(all)"
    text = f"""x = Gather(words, input_ids) new = Unsqueeze(x, [1])
        all = Concat<axis=2>(past_key, new) present_key = {kept}
        added = ReduceSum<keepdims=0>(x, [1]) present_conv = Add(past_conv, added)
        recent = Slice(all, [-3], [1000], [2]) near = ReduceSum<keepdims=0>(recent, [2])
        far = Unsqueeze(present_conv, [1]) both = Add(near, far) rows = Squeeze(both, [1])
        waves = {waves} logits = MatMul(waves, head)"""
    feeds = {
        "input_ids": np.zeros((1, 1), np.int64),
        "past_key": sample(1, 1, 0, 8),
        "past_conv": sample(1, 8),
        "num_logits_to_keep": np.array(1),
    }
    shapes = {"input_ids": ["N", "new"], "past_key": ["N", 1, "past", 8], "past_conv": ["N", 8]}
    weights = {"words": sample(VOCABULARY, 8), "head": sample(8, VOCABULARY, seed=1)}
    return text_model(text, feeds, "logits present_key present_conv", weights, shapes=shapes)
