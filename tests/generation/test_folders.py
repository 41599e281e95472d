import json

import pytest

import pyonnx
from pyonnx.backends.cpu.weights import WeightStore
from tests.generation.decoders import decoder
from tests.generation.folders import decoder_folder, translator_folder, write_folder

PROMPT = [3, 41, 7, 7, 19]


def reply(folder, prompt=PROMPT, variant=None, **options):
    generator = pyonnx.Generator(folder, variant=variant)
    return list(generator.stream(prompt, **{"max_new_tokens": 12} | options))


@pytest.fixture(scope="module")
def free(tmp_path_factory):
    return reply(decoder_folder(tmp_path_factory.mktemp("free")))


def test_the_folders_end_tokens_hold_unless_others_are_given(tmp_path, free):
    decoder_folder(tmp_path, eos_token_id=[free[4], 49])
    (tmp_path / "config.json").write_text(json.dumps({"eos_token_id": free[0]}))
    assert reply(tmp_path) == free[: free.index(free[4])] != []
    assert reply(tmp_path, stop_tokens=()) == free


def test_a_variant_in_the_onnx_folder(tmp_path, free):
    write_folder(tmp_path, {"onnx/model_q4.onnx": decoder()}, eos_token_id=free[2])
    for folder in (tmp_path, tmp_path / "onnx"):
        assert reply(folder, variant="q4") == free[: free.index(free[2])]
    with pytest.raises(pyonnx.FileError, match=r"model\.onnx.*model_q4\.onnx.*variant="):
        reply(tmp_path)


def test_the_config_of_onnxruntime_genai(tmp_path):
    write_folder(tmp_path, {"phi.onnx": decoder()})
    model = {"decoder": {"filename": "phi.onnx"}, "bos_token_id": 4, "context_length": 16}
    (tmp_path / "genai_config.json").write_text(json.dumps({"model": model}), "utf-8-sig")
    assert reply(tmp_path, None) == reply(tmp_path, [4])
    with pytest.raises(pyonnx.InputError, match="context limit of 16"):
        reply(tmp_path, max_new_tokens=13)


def test_suppressed_and_forced_tokens(tmp_path, free):
    assert not {*reply(decoder_folder(tmp_path, suppress_tokens=[*free, 999]))} & {*free}
    assert reply(decoder_folder(tmp_path, begin_suppress_tokens=free[:1]))[0] != free[0]
    assert reply(decoder_folder(tmp_path, bad_words_ids=[free[:2]]))[:2] != free[:2]
    assert len(reply(decoder_folder(tmp_path, eos_token_id=free[0], min_length=9))) >= 4
    decoder_folder(tmp_path, forced_bos_token_id=5, forced_eos_token_id=6)
    assert reply(tmp_path, [1])[::11] == [5, 6]
    assert reply(decoder_folder(tmp_path, forced_decoder_ids=[[1, None], [2, 8]]), [1])[1] == 8


@pytest.mark.parametrize("size", [1, 2])
def test_no_repeated_ngrams(size, tmp_path):
    decoder_folder(tmp_path, no_repeat_ngram_size=size)
    tokens = [1, *reply(tmp_path, [1], max_new_tokens=45)]
    ngrams = [tuple(tokens[i : i + size]) for i in range(len(tokens) - size + 1)]
    assert len(set(ngrams)) == len(ngrams)


def test_a_split_decoder_packs_what_its_graphs_share_once(tmp_path, monkeypatch):
    def packed_bytes(load):
        sizes.clear()
        load()
        return sum(sizes)

    sizes, allocate = [], WeightStore.allocate
    monkeypatch.setattr(WeightStore, "allocate", lambda s, n: sizes.append(n) or allocate(s, n))
    write_folder(tmp_path, {f"decoder{part}_model.onnx": decoder() for part in ("", "_with_past")})
    one = packed_bytes(lambda: pyonnx.InferenceSession(decoder()))
    assert packed_bytes(lambda: pyonnx.Generator(tmp_path)) == one > 0


@pytest.mark.parametrize("name", ["encoder_model", "decoder_model", "decoder_with_past_model"])
def test_a_missing_graph_is_named(name, tmp_path):
    translator_folder(tmp_path, merged=False, is_encoder_decoder=True)
    (tmp_path / f"{name}.onnx").unlink()
    with pytest.raises(pyonnx.FileError, match=f"{name}.onnx, which is missing"):
        pyonnx.Generator(tmp_path)


@pytest.mark.parametrize(
    "text",
    ["{", "[]", '{"eos_token_id": "</s>"}', '{"min_length": Infinity}', '{"length_penalty": 1e3}'],
)
def test_a_damaged_config_is_named(text, tmp_path):
    (decoder_folder(tmp_path) / "generation_config.json").write_text(text)
    with pytest.raises(pyonnx.ModelError, match=r"generation_config\.json"):
        pyonnx.Generator(tmp_path)


def test_what_is_no_models_folder(tmp_path):
    with pytest.raises(pyonnx.FileError, match="doesn't exist"):
        pyonnx.Generator(tmp_path / "absent")
    with pytest.raises(pyonnx.FileError, match="is a file"):
        pyonnx.Generator(decoder_folder(tmp_path) / "model.onnx")
    with pytest.raises(pyonnx.FileError, match=r"config\.json"):
        reply(tmp_path, None)
