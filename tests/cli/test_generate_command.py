import json
import re
import sys

import numpy as np
import onnx
import pytest

import pyonnx
from pyonnx.cli import main
from pyonnx.cli.tokenizer import whole_characters
from tests.generation.decoders import CONTEXT, decoder
from tests.generation.folders import decoder_folder, translator_folder, write_folder
from tests.generation.words import SPECIAL, TOKENIZER, WORDS, text_of, write_tokenizer


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    onnx.save(decoder(), "model.onnx")
    write_tokenizer(tmp_path)

    def run(*arguments, model=("model.onnx", "--tokenizer", "tokenizer.json")):
        status = main(["generate", *model, *arguments])
        return status, *capsys.readouterr()

    return run


def continuation(**options):
    tokens = pyonnx.generate(pyonnx.InferenceSession(decoder()), [3, 9], **options)
    return "".join(f" {WORDS[token]}" for token in tokens if WORDS[token] not in SPECIAL) + "\n"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_text_is_followed_by_the_speed(command, tmp_path, encoding):
    text = json.dumps(TOKENIZER, ensure_ascii=False, indent=1)
    (tmp_path / "tokenizer.json").write_text(text, encoding, newline="\r\n")
    status, out, err = command("wörd3 wörd9", "-n", "20")
    assert (status, out) == (0, continuation(max_new_tokens=20))
    assert re.fullmatch(r"20 tokens, the first after \d+ ms; [\d.]+ tokens per second\n", err)


def test_sampling_options(command):
    options = "--temperature 3 --top-k 30 --top-p 0.9 --repetition-penalty 1.5 --seed 4"
    _, out, _ = command("wörd3 wörd9", *options.split(), "--stop", "wörd7")
    sampling = {"temperature": 3, "top_k": 30, "top_p": 0.9, "repetition_penalty": 1.5, "seed": 4}
    assert out == continuation(max_new_tokens=128, stop_tokens=[7], **sampling)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([""], "prompt is empty"),
        (["\udcff"], "not text"),
        (["wörd1", "-n", "999"], "context limit"),
        (["wörd1", "--stop", "wörd1 wörd2"], "is 2 tokens"),
        (["wörd1", "--tokenizer", "absent.json"], "can't read absent.json"),
        (["wörd1", "--tokenizer", "model.onnx"], "model.onnx is not text"),
        (["wörd1", "--tokenizer", __file__], "not a tokenizer.json"),
        (["wörd1", "--variant", "q4"], "is a file"),
    ],
)
def test_errors(command, arguments, message):
    status, out, err = command(*arguments)
    assert (status, out) == (1, "") and message in err


@pytest.mark.parametrize(
    "model",
    [
        ["."],
        [".", "--variant", "q4"],
        ["onnx", "--variant", "q4"],
        ["model.onnx"],
        ["onnx/model_q4.onnx"],
        ["elsewhere/model.onnx", "--tokenizer", "tokenizer.json"],
    ],
)
def test_the_folders_end_token_ends_the_text(command, tmp_path, model):
    tokens = list(pyonnx.generate(pyonnx.InferenceSession(decoder()), [3, 9], max_new_tokens=4))
    copies = dict.fromkeys(["onnx/model_q4.onnx", "elsewhere/model.onnx"], decoder())
    write_folder(tmp_path, copies, eos_token_id=tokens[3])
    status, out, _ = command("wörd3 wörd9", model=model)
    assert (status, out) == (0, continuation(max_new_tokens=3))


def test_by_default_the_text_ends_with_the_context(command):
    status, _, err = command("wörd3 " * (CONTEXT - 4), model=["."])
    assert status == 0 and err.startswith("5 tokens")


def test_an_encoder_reads_the_prompt(command, tmp_path):
    folder = translator_folder(tmp_path / "t5", suppress_tokens=list(map(WORDS.index, SPECIAL)))
    write_tokenizer(folder)
    feeds = {"input_ids": np.array([[3, 9]]), "attention_mask": np.array([[1, 1]])}
    tokens = pyonnx.Generator(folder).stream(None, encoder_inputs=feeds, max_new_tokens=9)
    assert command("wörd3 wörd9", "-n", "9", model=["t5"])[:2] == (0, f"{text_of(tokens)}\n")
    assert "prompt is empty" in command("", model=["t5"])[2]


def test_what_is_missing_is_named(command, tmp_path):
    decoder_folder(tmp_path / "bare")
    assert "tokenizer.json is missing" in command("wörd1", model=["bare"])[2]
    assert "absent doesn't exist" in command("wörd1", model=["absent"])[2]
    assert "model_q8.onnx" in command("wörd1", "--variant", "q8", model=["."])[2]


def test_the_missing_extra_is_named(command, monkeypatch):
    monkeypatch.setitem(sys.modules, "tokenizers", None)
    assert "pip install tokenizers" in command("wörd1")[2]


def test_characters_that_span_tokens_come_whole():
    text = "é 日本語の文 😀😀😀!"
    tokens = [*text.encode(), *"😀".encode()[:2]]
    pieces = whole_characters(
        tokens, list("語語語".encode()), lambda ids: bytes(ids).decode(errors="replace")
    )
    assert list(pieces) == list(text)


def test_a_word_that_the_tokenizer_cannot_encode_is_an_error(command, tmp_path):
    without_unknown = TOKENIZER | {"model": TOKENIZER["model"] | {"unk_token": "absent"}}
    (tmp_path / "tokenizer.json").write_text(json.dumps(without_unknown))
    status, _, err = command("wörd3 strange")
    assert status == 1
    assert "tokenizer.json can't encode 'wörd3 strange'" in err
