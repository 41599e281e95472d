"""The tools as commands: their output, files, keys and errors."""

import html
import io
import json
import os
import shutil
import subprocess
import sys
import threading
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import onnx
import pytest
from onnx import helper

from pyonnx.cli import console, main
from pyonnx.runtime.profile import StepProfile
from pyonnx.text import printable
from pyonnx.tools.roofline import Machine
from tests.support import make_model, parse_model, sample

ODD = (
    '<b>"a"</b>&lt; \\N $x\x1b[2J\n\u202e名\\'  # Means something in each format, and to a terminal.
)
MACHINE = Machine("avx2", 1, 100e9, {1000: 50e9, 10**6: 10e9})
READERS = ["run", "profile", "verify", "optimize", "inspect", "bench --runs 2", "diff m.onnx"]


def network(name):
    nodes = [
        helper.make_node("MatMul", [name, "w"], ["a"], name=name),
        helper.make_node("Relu", ["a"], [f"{name}y"]),
    ]
    feeds, shapes = {name: sample(1, 4)}, {name: [name, 4]}
    model = make_model(nodes, feeds, [f"{name}y"], {"w": sample(4, 8)}, shapes=shapes)
    helper.set_model_props(model, {name: name})
    return model


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("pyonnx.tools.bench._PAUSE_SECONDS", 0)
    onnx.save(network("x"), "m.onnx")
    onnx.save(network(ODD), "odd.onnx")
    assert main(["keygen", "m.key"]) == 0
    assert main(["encrypt", "m.onnx", "m.enc", "--key-file", "m.key"]) == 0


@pytest.fixture
def output(capsys):
    def run(command, status=0):
        assert main(command.split()) == status
        return capsys.readouterr().out

    return run


def strict_json(text):
    return json.loads(text, parse_constant=pytest.fail)


def svg_texts(svg):
    return [text.text for text in ElementTree.fromstring(svg).findall(".//{*}text")]


@pytest.mark.parametrize("command", READERS)
def test_every_reader_takes_a_key_and_prints_json(output, monkeypatch, command):
    monkeypatch.setenv("MODEL_KEY", Path("m.key").read_text())
    plain = strict_json(output(f"{command} m.onnx --json"))
    for option in ("--key-file m.key", "--key-env MODEL_KEY"):
        encrypted = strict_json(output(f"{command} m.enc --json {option}"))
        assert encrypted.keys() == plain.keys()
        assert encrypted == plain or command.startswith(("profile", "bench"))


@pytest.mark.parametrize("command", [*READERS, "draw", "inspect --precision fp16"])
def test_names_cannot_control_a_terminal(capsys, command):
    assert main([*command.split(), "odd.onnx"]) == 0
    printed = "".join(capsys.readouterr())
    assert all(
        line.isprintable() and not line.startswith("\\u202e") for line in printed.split("\n")
    )


def test_json_keeps_names_and_spells_what_is_not_a_number(output):
    assert strict_json(output("inspect odd.onnx --json"))["inputs"][0]["name"] == ODD
    onnx.save(parse_model("g (float[3] x) => (y) { y = Log(x) }"), "log.onnx")
    np.save("x.npy", np.array([1, 0, -1], np.float32))
    (y,) = strict_json(output("run log.onnx -i x.npy --json"))["outputs"].values()
    assert y == {"dtype": "float32", "shape": [3], "values": [0, "-inf", "nan"]}


def test_optimize_keeps_an_encrypted_model_encrypted(output):
    output("optimize m.enc small.enc --key-file m.key")
    output("decrypt small.enc small.onnx --key-file m.key")
    assert output("run small.onnx") == output("run m.onnx")
    assert os.stat("m.key").st_mode & 0o777 == 0o600 or os.name == "nt"  # It has no modes.


def test_inspect_and_diff_as_text(output):
    text = " ".join(output("inspect m.onnx --shape x=10x4 --precision bf16").split())
    for part in ("here float32[10, 8]", "parameters 32", "640 FLOP", "safe Relu xy"):
        assert part in text
    onnx.save(parse_model("g (float[n, 4] x) => (xy) { xy = Relu(x) }", {"": 23}), "relu.onnx")
    assert "node 'x' (MatMul): MatMul -> absent" in output("diff m.onnx relu.onnx", status=1)


def test_drawing_before_and_after_optimisation(output):
    dot = output("draw m.enc --key-file m.key --shape x=3x4")
    assert (dot.count(" -> "), dot.count("float32[3, 8]")) == (3, 3)
    output("draw m.onnx --optimize all -o fused.svg")
    texts = svg_texts(Path("fused.svg").read_bytes())
    assert "pyonnx.MatMul" in texts
    assert "Relu" not in texts


def layers(count, odd_one=None):
    """Each has weights, a cache in and out, and reads the one mask."""
    nodes = [helper.make_node("Neg", ["x"], ["h0"])]
    for i in range(count):
        nodes += [
            helper.make_node("MatMul", [f"h{i}", f"w{i}"], [f"p{i}"]),
            helper.make_node("Add", [f"p{i}", f"past{i}"], [f"present{i}"]),
            helper.make_node("Mul", [f"present{i}", "mask"], [f"m{i}"]),
            helper.make_node("Sub", [f"m{i}", "x" if i == odd_one else f"h{i}"], [f"h{i + 1}"]),
        ]
    feeds = dict.fromkeys(["x", "mask", *(f"past{i}" for i in range(count))], sample(1, 4))
    outputs = [f"h{count}", *(f"present{i}" for i in range(count))]
    return make_model(nodes, feeds, outputs, {f"w{i}": sample(4, 4, seed=i) for i in range(count)})


def test_repeated_layers_are_folded(output):
    onnx.save(layers(30), "deep.onnx")
    dot = output("draw deep.onnx")
    assert dot.count('"MatMul') == 1
    for label in ("29 more like the 4 nodes before", "29 inputs", "30 outputs"):
        assert label in dot
    assert output("draw deep.onnx --all").count('"MatMul') == 30
    output("draw deep.onnx -o deep.svg")
    assert int(ElementTree.parse("deep.svg").getroot().get("height")) < 1000


def test_layers_are_folded_though_each_has_a_node_ahead_of_them_all(output):
    model = layers(30)
    nodes = [helper.make_node("Abs", [f"past{i}"], [f"early{i}"]) for i in range(30)]
    for node in model.graph.node:
        node.input[:] = [name.replace("past", "early") for name in node.input]
    for node in nodes:
        model.graph.node.insert(0, node)
    onnx.save(model, "deep.onnx")
    assert "29 more like the 4 nodes before" in output("draw deep.onnx")


def test_a_layer_that_is_wired_otherwise_is_not_folded(output):
    onnx.save(layers(30, odd_one=15), "deep.onnx")
    dot = output("draw deep.onnx")
    assert dot.count(" more like ") == 2
    assert dot.count("  n0 -> ") == 2  # From x to the first node, and to the odd one.


def test_names_stay_text_in_svg(output):
    output("draw odd.onnx -o odd.svg")
    assert printable(ODD) in svg_texts(Path("odd.svg").read_bytes())


@pytest.mark.skipif(not shutil.which("dot"), reason="needs Graphviz")
def test_names_stay_text_in_graphviz(output):
    dot = output("draw odd.onnx").encode()
    svg = subprocess.run(["dot", "-Tsvg"], input=dot, capture_output=True, check=True).stdout
    assert printable(ODD) in svg_texts(svg)


def test_profile_writes_a_trace_and_a_page(output, monkeypatch):
    monkeypatch.setattr("pyonnx.cli.profile.measure_machine", lambda threads: MACHINE)
    command = "profile odd.onnx --optimize none --json --trace t.json --html p.html"
    steps = strict_json(output(command))["steps"]
    assert [step["traffic"] for step in steps] == [4 * (4 + 32 + 8), 4 * (8 + 8)]
    product, relu = strict_json(Path("t.json").read_text())
    assert (product["ph"], product["args"]["node"]) == ("X", ODD)
    assert relu["ts"] == product["dur"] == steps[0]["seconds"] * 1e6
    page = Path("p.html").read_text("utf-8")
    assert f"<td>{html.escape(printable(ODD))}</td>" in page
    assert not any(sign in page for sign in ("<b>", "<script", "://"))


@pytest.mark.parametrize(
    ("flops", "traffic", "limit"),
    [(1e9, 500, (1e-2, "arithmetic")), (10, 500, (1e-8, "memory")), (0, 10**9, (0.1, "memory"))],
)
def test_a_steps_limit(flops, traffic, limit):
    assert MACHINE.limit(StepProfile("", "", "", 1.0, (), flops, traffic)) == limit


@pytest.mark.parametrize("runs", [1, 7, 23])
def test_bench_beside_onnxruntime(output, runs):
    result = strict_json(output(f"bench m.onnx --runs {runs} --threads 1 --json"))
    assert list(result["milliseconds"]) == ["pyonnx", "onnxruntime"]
    assert result["output_difference"] is None
    for times in result["milliseconds"].values():
        assert times["runs"] == runs
        assert 0 < times["min"] <= times["p50"] <= times["p90"] <= times["p99"] <= times["max"]


def test_bench_says_when_the_precisions_differ(output):
    assert "pyonnx runs at bf16" in output("bench m.onnx --runs 1 --precision bf16")
    assert "precisions" not in output("bench m.onnx --runs 1")


def test_bench_without_onnxruntime(output, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    text = output("bench m.onnx --seconds 0.01")
    assert "p99" in text
    assert "onnxruntime" not in text


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("inspect m.enc", "give its key"),
        ("inspect m.onnx --key-file m.key", "is not encrypted"),
        ("inspect m.onnx --shape z=1", "no input 'z'"),
        ("run m.enc --key-file secret", "no such file"),
        ("run m.enc --key-env secret", "no such one is exported"),
        ("run m.enc --key-file m.onnx", "the key in m.onnx is not 32 bytes"),
        ("keygen m.key", "m.key exists"),
        ("encrypt m.onnx m.key --key-file m.key", "give a new name"),
        ("encrypt m.onnx ./m.onnx --key-file m.key", "give a new name"),
        ("encrypt m.enc twice.enc --key-file m.key", "encrypted"),
        ("decrypt m.enc absent/m.onnx --key-file m.key", "can't write"),
        ("diff m.onnx absent.onnx", "does not exist"),
        ("draw m.onnx -o m.png", ".svg or .dot"),
        ("profile m.onnx --html m.onnx", "give a new name"),
        ("bench m.onnx --seconds nan", "above zero"),
    ],
)
def test_a_mistake_is_one_line_and_changes_no_file(capsys, command, cause):
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert main(command.split()) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert cause in line
    assert "secret" not in line
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_an_interruption_leaves_no_partial_file(monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(console, "ignore_progress", interrupt)
    before = set(os.listdir())
    assert main(["decrypt", "m.enc", "out.onnx", "--key-file", "m.key"]) == 130
    assert main(["encrypt", "m.onnx", "out.enc", "--key-file", "m.key"]) == 130
    assert set(os.listdir()) == before


def test_a_closed_pipe_is_quiet(request):
    reader, writer = os.pipe()
    os.close(reader)
    command = [sys.executable, "-m", "pyonnx", "draw", os.path.abspath("m.onnx")]
    done = subprocess.run(
        command, cwd=request.config.rootpath, stdout=writer, stderr=subprocess.PIPE
    )
    os.close(writer)
    assert (done.returncode, done.stderr) == (141, b"")


def test_a_terminal_gets_a_bar_that_is_then_erased(monkeypatch):
    half_drawn = threading.Event()

    class Terminal(io.StringIO):
        def isatty(self):
            return True

        def write(self, text):
            if "50%" in text:
                half_drawn.set()
            return super().write(text)

    if sys.platform == "win32":
        monkeypatch.setattr(console.windows, "obey_escapes", lambda stream: True)
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(sys, "stderr", Terminal())
    with console.progress_bar("working") as progress:
        progress(1, 2)
        assert half_drawn.wait(60)
    assert sys.stderr.getvalue().endswith("working [############            ] 50%\r\x1b[K")
