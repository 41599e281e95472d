"""The package as users get it: a wheel built from the sdist, installed away from the checkout."""

import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import onnx
import pytest

from tests.support import node_model, sample

COMMANDS = [
    "keygen m.key",
    "encrypt m.onnx m.enc --key-file m.key",
    "decrypt m.enc back.onnx --key-file m.key",
    "diff m.onnx back.onnx",
    "run m.enc --key-file m.key",
    "inspect m.onnx --precision bf16",
    "draw m.onnx --output m.svg",
    "profile m.onnx --html m.html --trace m.json",
    "bench m.onnx --runs 3",
    "optimize m.onnx small.onnx",
    "verify m.onnx",
]
SCRIPT = """
import numpy as np, pyonnx.compat, sys
pyonnx.compat.install()
import onnxruntime
assert pyonnx.__file__.startswith(sys.prefix)
for engine in (pyonnx, onnxruntime):
    print(engine.InferenceSession("m.onnx").run(None, {"x0": np.eye(2, dtype="f")})[0].tolist())
"""


@pytest.mark.full
@pytest.mark.download
def test_everything_works_from_an_installed_wheel(tmp_path, request):
    root = request.config.rootpath
    environment = {name: text for name, text in os.environ.items() if name != "PYTHONPATH"}

    def call(*command):
        done = subprocess.run(
            command, cwd=tmp_path, env=environment, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    call(sys.executable, "-m", "venv", "env")
    scripts = tmp_path / "env" / "bin"
    try:
        call(scripts / "pip", "install", "--retries", "1", "numpy")
    except AssertionError as error:
        pytest.skip(f"pip can't reach a package index: {error}")

    shutil.copytree(root, tmp_path / "source", ignore=shutil.ignore_patterns(".*", "build"))
    call(sys.executable, "-m", "build", "--no-isolation", "--outdir", "dist", "source")
    (wheel,) = tmp_path.glob("dist/*.whl")
    with zipfile.ZipFile(wheel) as archive:
        files = [Path(name) for name in archive.namelist() if ".dist-info/" not in name]
    assert {file.parts[0] for file in files} == {"pyonnx"}
    assert {file.suffix for file in files} == {".py", ".pyi", ".so", ".html", ".typed"}
    modules = {path.relative_to(root) for path in root.glob("pyonnx/**/*.py")}
    assert {file for file in files if file.suffix == ".py"} == modules

    call(scripts / "pip", "install", f"{wheel}[encryption]")
    weights = sample(2, 3)
    onnx.save(node_model("MatMul", sample(2, 2), weights, constant=[1])[0], tmp_path / "m.onnx")
    for command in COMMANDS:
        call(scripts / "pyonnx", *command.split())
    assert call(scripts / "python", "-c", SCRIPT).splitlines() == [str(weights.tolist())] * 2
