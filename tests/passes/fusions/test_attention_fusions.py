import numpy as np
import pytest

from tests.passes.fusions.support import Fused
from tests.support import sample

QKV = {"q": sample(2, 4, 3, 8), "k": sample(2, 4, 5, 8), "v": sample(2, 4, 5, 6)}
X_KV = {"x": QKV["q"], "k": QKV["k"], "v": QKV["v"]}
VISIBLE = np.array([[1, 1, 0, 1, 0], [0, 0, 0, 0, 0], [0, 1, 1, 1, 1]], bool)
FEEDS = QKV | {"visible": VISIBLE, "hidden": ~VISIBLE, "bias": sample(4, 3, 5)}
CONSTANTS = {"inf": np.float32(-np.inf), "lowest": np.finfo("f").min}
SCORES = "kt = Transpose<perm=[0,1,3,2]>(k) p = MatMul(q, kt) s = Div(p, 2.83)"
PLAIN = "w = Softmax(m) y = MatMul(w, v)"
GUARDED = "u = Softmax(m) n = IsNaN(u) w = Where(n, 0.0, u) y = MatMul(w, v)"


@pytest.mark.parametrize("ending", [PLAIN, GUARDED])
@pytest.mark.parametrize(
    "masking",
    [
        "m = Identity(s)",
        "m = Add(bias, s)",
        "a = Where(visible, 0.0, inf) m = Add(s, a)",
        "a = Where(visible, 0.0, lowest) m = Add(s, a)",
        "a = Where(visible, 0.0, lowest) b = Add(s, bias) m = Add(b, a)",
        "m = Where(visible, s, inf)",
        "m = Where(hidden, -1e9, s)",
        "m = Where(hidden, -3.0, s)",
        "b = Add(s, bias) m = Where(hidden, inf, b)",
        "b = Add(s, bias) m = Where(hidden, -1e4, b)",
        "b = Where(visible, s, lowest) m = Add(b, bias)",
    ],
)
def test_masks(masking, ending):
    fused = Fused(f"{SCORES} {masking} {ending}", FEEDS, **CONSTANTS)
    assert fused.node("Attention").attrs["nan_to_zero"] == (ending == GUARDED)
    assert not {"MatMul", "Transpose", "Softmax"} & set(fused.ops)


@pytest.mark.parametrize(
    ("masking", "ending", "fuses"),
    [
        ("m = Identity(s)", PLAIN, True),
        ("a = Where(visible, 0.0, inf) m = Add(s, a)", GUARDED, True),
        ("a = Where(visible, 0.0, lowest) m = Add(s, a)", PLAIN, True),
        ("a = Where(visible, 0.0, inf) m = Add(s, a)", PLAIN, False),
        ("a = ReduceMax(bias, [2]) m = Add(s, a)", GUARDED, False),
    ],
)
def test_the_standard_operator_is_written_only_where_it_means_the_same(masking, ending, fuses):
    fused = Fused(f"{SCORES} {masking} {ending}", FEEDS, **CONSTANTS)
    assert ("Attention" in fused.exported()) == fuses


@pytest.mark.parametrize("queries", [1, 20])
@pytest.mark.parametrize("fill", ["inf", "lowest", "-1e9", "-1e4"])
@pytest.mark.parametrize("masking", ["m = Where(visible, s, {})", "m = Where(hidden, {}, s)"])
def test_where_hides_whatever_a_key_holds(masking, fill, queries):
    visible = (np.arange(150) % 7 > 1) & (np.arange(150) < 100)
    feeds = {"q": sample(2, queries, 8), "k": sample(2, 150, 8), "v": sample(2, 150, 4)}
    feeds["k"][:, ~visible] = np.resize([np.nan, np.inf, 1e30], (~visible).sum())[:, None]
    text = f"kt = Transpose<perm=[0,2,1]>(k) s = MatMul(q, kt) {masking.format(fill)} {PLAIN}"
    fused = Fused(text, feeds | {"visible": visible, "hidden": ~visible}, **CONSTANTS)
    assert "Attention" in fused.ops
    assert np.isfinite(fused.expected[0]).all()


@pytest.mark.parametrize(("axis", "fuses"), [(-1, True), (3, False)])
def test_a_mask_of_unknown_rank_may_add_an_axis(axis, fuses):
    text = f"{SCORES} m = Add(s, bias) w = Softmax<axis={axis}>(m) y = MatMul(w, v)"
    fused = Fused(text, QKV | {"bias": sample(2, 1, 1, 3, 5)}, shapes={"bias": None})
    assert ("Attention" in fused.ops) == fuses


def test_a_fill_outweighs_the_scores_below_it():
    feeds = FEEDS | {"q": abs(QKV["q"]) * 1e6, "k": abs(QKV["k"]) * -1e6}
    assert "Attention" in Fused(f"{SCORES} m = Where(visible, s, -1e9) {PLAIN}", feeds).ops


@pytest.mark.parametrize("spoiled", ["q", "k", "v"])
def test_a_written_file_keeps_the_guard_against_nan(spoiled):
    feeds = QKV | {spoiled: QKV[spoiled].copy()}
    feeds[spoiled][0, 1, 2, 3] = np.nan
    assert "Attention" in Fused(f"{SCORES} m = Identity(s) {GUARDED}", feeds).exported()


@pytest.mark.parametrize("queries", [1, 20])
def test_a_scale_that_comes_first_still_prevents_overflow(queries):
    text = f"a = Mul(q, 0.001) kt = Transpose<perm=[0,2,1]>(k) m = MatMul(a, kt) {PLAIN}"
    feeds = {"q": sample(2, queries, 8) * 1e20, "k": sample(2, 5, 8) * 1e19, "v": sample(2, 5, 4)}
    fused = Fused(text, feeds)
    assert fused.ops == ["Attention"]
    assert np.isfinite(fused.expected[0]).all()


@pytest.mark.parametrize("divisor", ["6.0", "10.0", "12.0"])
def test_a_divisor_that_may_give_exact_scores_still_divides(divisor):
    scores = SCORES.replace("2.83", divisor)
    assert Fused(f"{scores} m = Identity(s) {PLAIN}", QKV).node("Attention").attrs["divides"]
    early = Fused(f"q = Div(x, {divisor}) {SCORES} m = Identity(s) {PLAIN}", X_KV)
    assert early.ops == ["Div", "Attention"]


CLEARED = "m = Where(hidden, {}, s) u = Softmax(m) w = Where(hidden, 0.0, u) y = MatMul(w, v)"
SUMMED = "kt = Transpose<perm=[0,1,3,2]>(k) p = MatMul(q, kt) a = Add(p, bias) s = Div(a, 8.0)"


@pytest.mark.parametrize("scores", [SCORES, SUMMED])
@pytest.mark.parametrize(
    "ending",
    [
        *(CLEARED.format(fill) for fill in ("inf", "lowest", "-1.0")),
        "m = Where(visible, s, inf) u = Softmax(m) w = Where(visible, u, 0.0) y = MatMul(w, v)",
        f"m = Where(hidden, -1e4, s) {PLAIN}",
        f"m = Identity(s) {PLAIN}",
    ],
)
def test_conformer_attention(scores, ending):
    assert "Softmax" not in Fused(f"{scores} {ending}", FEEDS, **CONSTANTS).ops


@pytest.mark.parametrize(
    "text",
    [
        f"{SUMMED.replace('8.0', '11.3')} m = Identity(s) {PLAIN}",
        f"{SCORES} {CLEARED.format('inf').replace('hidden, 0.0', 'visible, 0.0')}",
        f"{SCORES} {CLEARED.format('inf').replace('0.0, u', 'u, 0.0')}",
        f"{SCORES} {CLEARED.format('inf').replace('0.0', '1.0')}",
    ],
)
def test_near_misses_of_conformer_attention(text):
    assert "Softmax" in Fused(text, FEEDS, **CONSTANTS).ops


def relative(masking, added="terms", outputs="y", **feeds):
    text = f"""
        p = MatMul(q, kt) a = Add(p, {added}) s = Reshape(a, [-1,4,3,5]) {masking}
        w = Softmax(m) flat = Reshape(w, [-1,3,5]) y = MatMul(flat, v)"""
    given = {"q": sample(8, 3, 6), "kt": sample(8, 6, 5), "v": sample(8, 5, 7)}
    given |= {"terms": sample(8, 3, 5), "row": sample(5), "hidden": ~VISIBLE}
    return Fused(text, given | feeds, outputs, **CONSTANTS)


@pytest.mark.parametrize(
    "masking",
    [
        "m = Identity(s)",
        "m = Add(s, row)",
        "m = Where(hidden, lowest, s)",
        "m = Where(hidden, s, inf)",
    ],
)
def test_relative_attention(masking):
    assert "Softmax" not in relative(masking).ops


def test_relative_attention_hides_what_the_graph_hid():
    terms = np.where(VISIBLE, sample(8, 3, 5), np.float32("nan"))
    fused = relative("m = Where(hidden, lowest, s)", terms=terms)
    assert "Softmax" not in fused.ops
    assert np.isfinite(fused.expected[0]).all()


def test_near_misses_of_relative_attention():
    assert "shape" in relative("m = Add(s, row)", added="row").refusal("relative_attention")
    assert "output" in relative("m = Add(s, row)", outputs="y w").refusal("relative_attention")


def test_scalings_of_queries_and_keys_are_merged():
    text = """
        scaled = Mul(x, 0.5) split = Reshape(scaled, [2,3,4,8]) q = Transpose<perm=[0,2,1,3]>(split)
        kt = Transpose<perm=[0,1,3,2]>(k) ks = Div(kt, 4.0) m = MatMul(q, ks)"""
    fused = Fused(f"{text} {PLAIN}", {"x": sample(2, 3, 32), "k": QKV["k"], "v": QKV["v"]})
    assert fused.ops == ["Reshape", "Transpose", "Attention"]
    assert fused.node("Attention").attrs["scale"] == 0.125


@pytest.mark.parametrize(
    ("text", "outputs", "reason"),
    [
        ("w = Softmax<axis=2>(s) y = MatMul(w, v)", "y", "not over the keys"),
        (f"m = Identity(s) {PLAIN}", "y w", "'w' is an output"),
        ("w = Softmax(s) y = MatMul(w, [1.0, 2.0, 3.0, 4.0, 5.0])", "y", "vector"),
    ],
)
def test_near_misses(text, outputs, reason):
    fused = Fused(f"{SCORES} {text}", FEEDS, outputs)
    assert reason in fused.refusal("attention")
    assert "Softmax" in fused.ops


@pytest.mark.parametrize(
    "shapes",
    [None, *(dict.fromkeys(("k2", "v2"), ("batch", heads, "length", 8)) for heads in (2, "heads"))],
)
@pytest.mark.parametrize(("axis", "group"), [(2, 2), (1, 1)])
def test_grouped_heads(axis, group, shapes):
    """Repeating along axis 1 tiles the heads, which is not how they are grouped."""
    repeat = """
        {0}u = Unsqueeze({0}2, [{1}]) {0}e = Expand({0}u, wide)
        {0} = Reshape<allowzero=1>({0}e, merged)"""
    sizes = """
        batch = Shape<end=1>(k2) tail = Shape<start=2>(k2)
        wide = Concat<axis=0>(batch, [2, 2], tail) merged = Concat<axis=0>(batch, [4], tail)"""
    repeated = repeat.format("k", axis) + repeat.format("v", axis)
    text = f"{sizes} {repeated} {SCORES} m = Identity(s) {PLAIN}"
    feeds = {"q": QKV["q"], "k2": sample(2, 2, 5, 8), "v2": sample(2, 2, 5, 8, seed=1)}
    assert Fused(text, feeds, shapes=shapes).node("Attention").attrs["group"] == group


@pytest.mark.parametrize("shapes", [None, dict.fromkeys("qkv", (8, None, 8))])
@pytest.mark.parametrize(
    ("wide", "masking", "fuses"),
    [
        ("[2, 4], tail", "b = Add(a, bias)", True),
        (
            "[2, 4], tail",
            "c = Add(a, bias) f = Reshape(c, flat) g = Reshape(f, wide) b = Add(g, pad)",
            True,
        ),
        ("[2, 4, 5, 3]", "t = Transpose<perm=[0,1,3,2]>(pad) b = Add(a, t)", False),
    ],
)
def test_heads_that_are_split_from_the_batch_for_the_mask(wide, masking, fuses, shapes):
    text = f"""kt = Transpose<perm=[0,2,1]>(k) p = MatMul(q, kt)
        rows = Shape<start=1, end=2>(q) keys = Shape<start=1, end=2>(k)
        tail = Concat<axis=0>(rows, keys) flat = Concat<axis=0>([8], tail)
        wide = Concat<axis=0>({wide})
        a = Reshape(p, wide) {masking} m = Reshape(b, flat) {PLAIN}"""
    feeds = {"q": sample(8, 3, 8), "k": sample(8, 5, 8), "v": sample(8, 5, 8, seed=1)}
    feeds |= {"bias": FEEDS["bias"], "pad": sample(2, 1, 1, 5)}
    assert ("Attention" in Fused(text, feeds, shapes=shapes).ops) == fuses


@pytest.mark.parametrize("causal", [0, 1])
@pytest.mark.parametrize("mask", [None, VISIBLE, sample(2, 1, 3, 4)], ids=["none", "bool", "short"])
def test_standard_operator(causal, mask):
    feeds = {"q": sample(2, 3, 32), "k": sample(2, 3, 16), "v": sample(2, 3, 12)}
    feeds |= {"pk": sample(2, 2, 2, 8), "pv": sample(2, 2, 2, 6)}
    feeds |= {} if mask is None else {"mask": mask}
    feeds["q"][0, 2, 0] = np.nan
    given = '""' if mask is None else "mask"
    attributes = f"q_num_heads=4, kv_num_heads=2, is_causal={causal}"
    text = f"y, k2, v2 = Attention<{attributes}>(q, k, v, {given}, pk, pv)"
    assert Fused(text, feeds, "y k2 v2", opset=23).node("Attention").domain == "pyonnx"


def test_standard_operator_with_a_soft_cap_stays():
    assert (
        Fused("y = Attention<softcap=2.0>(q, k, v)", QKV, opset=23).node("Attention").domain == ""
    )


@pytest.mark.parametrize(
    ("halves", "swapped", "fuses"),
    [
        (
            "a = Slice(x, [0], [4], [-1]) b = Slice(x, [4], [9223372036854775807], [2])",
            "n, a",
            True,
        ),
        ("a, b = Split<axis=-1, num_outputs=2>(x)", "n, a", True),
        ("b, a = Split<axis=-1, num_outputs=2>(x)", "n, a", False),
        ("a, b = Split<axis=-1, num_outputs=2>(x)", "a, n", False),
        ("a = Slice(x, [0], [3], [2]) b = Slice(x, [3], [8], [2])", "n, a", False),
        ("a = Slice(x, [0], [8], [2], [2]) b = Slice(x, [1], [8], [2], [2])", "n, a", False),
    ],
)
def test_rotary(halves, swapped, fuses):
    text = f"""{halves} n = Neg(b) r = Concat<axis=-1>({swapped})
        s = Mul(r, sin) c = Mul(cos, x) y = Add(s, c)"""
    feeds = {"x": sample(2, 3, 8), "cos": sample(3, 8), "sin": sample(3, 8, seed=1)}
    assert (Fused(text, feeds).ops == ["Rotary"]) == fuses


@pytest.mark.parametrize(
    ("x", "attributes", "fuses"),
    [
        (sample(2, 4, 3, 8), "interleaved=0", True),
        (sample(2, 3, 32), "num_heads=4", True),
        (sample(2, 4, 3, 8), "interleaved=1", False),
        (sample(2, 4, 3, 12), "rotary_embedding_dim=8", False),
    ],
)
def test_standard_rotary_embedding(x, attributes, fuses):
    feeds = {"x": x, "cos": sample(2, 3, 4), "sin": sample(2, 3, 4, seed=1)}
    text = f"y = RotaryEmbedding<{attributes}>(x, cos, sin)"
    fused = Fused(text, feeds, opset=23)
    assert ("Rotary" in fused.ops) == fuses


def test_a_finite_mask_needs_no_check_for_hidden_rows():
    text = "mask = Where(visible, 0.0, lowest) y = Attention(q, k, v, mask)"
    assert Fused(text, FEEDS, opset=23, **CONSTANTS).ops == ["Where", "Attention"]
