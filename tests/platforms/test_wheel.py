"""The package as users get it, installed away from the checkout."""

import platform
import sys
import zipfile
from pathlib import Path

import onnx
import pytest

from benchmarks import corpus
from tests.platforms.builds import (
    MODELS,
    TEST_PACKAGES,
    call,
    check_answers,
    conda_python,
    copy_project,
    download,
    needs,
    run_tests,
)
from tests.support import node_model, sample

pytestmark = [pytest.mark.full, pytest.mark.download]
OLDEST = "3.10", "numpy==2.0.0", "onnx==1.19.0"  # As pyproject.toml declares them.
FREE_THREADED = "3.14", "python-freethreading"
OF_EVERY_KIND = (*MODELS, "mobilenetv2-qdq")
PORTABLE_TESTS = [
    "tests/backends/cpu/kernels",
    "tests/ir",
    "tests/runtime",
    "tests/test_regressions.py",
]
THREADING_TESTS = [
    "tests/backends/cpu/test_threads.py",
    "tests/generation/test_generator.py::test_threads_and_interleaved_streams_share_a_generator",
    "tests/session/test_calls.py",
    "tests/session/test_concurrency.py",
    "tests/session/test_processes.py",
]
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
DROP_IN = """
import numpy as np, pyonnx.compat, sys
pyonnx.compat.install()
import onnxruntime
assert pyonnx.__file__.startswith(sys.prefix)
for engine in (pyonnx, onnxruntime):
    print(engine.InferenceSession("m.onnx").run(None, {"x0": np.eye(2, dtype="f")})[0].tolist())
"""
AS_ON_MUSL = """
import runpy, sys, pyonnx.cli
assert not sys.modules.keys() & {"onnx", "ml_dtypes", "re2"}
sys.modules.update(onnx=None, ml_dtypes=None, re2=None)
del sys.argv[:2]  # The option -m.
runpy.run_module(sys.argv[0], run_name="__main__")
"""
NEIGHBOURS = """
import multiprocessing, runpy, sys, numpy as np
import {}, {}
def others():
    if "torch" in sys.modules:
        assert (torch.ones(600, 600) @ torch.ones(600, 600)).exp().min() > 0
    else:
        sklearn.cluster.KMeans(2).fit(np.arange(9000.0).reshape(-1, 3))
def ours():
    runpy.run_module("tests.platforms.answers", run_name="__main__")
others()
child = multiprocessing.get_context("fork").Process(target=ours, daemon=True)
child.start(), child.join(60)
assert child.exitcode == 0
ours(), others(), ours()
"""


@pytest.fixture(scope="module")
def dist(tmp_path_factory):
    """What `make wheel` leaves, in a git repository of the sources."""
    source = copy_project(tmp_path_factory.mktemp("source"))
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for command in ("init", "add .", "commit --message sources"):
        call(*git, *command.split(), cwd=source)
    download("make", ".venv-wheel/installed", f"PYTHON={sys.executable}", cwd=source)
    call("make", "wheel", cwd=source)
    return source / "dist"


@pytest.fixture(scope="module")
def wheel(dist):
    (built,) = dist.glob("*.whl")
    return built


@pytest.fixture(scope="module")
def outside(tmp_path_factory):
    """A folder with the tests, but without the package."""
    return copy_project(tmp_path_factory.mktemp("outside"), "pyonnx")


@pytest.fixture(scope="module")
def python(wheel, tmp_path_factory):
    """That of a clean environment with the wheel."""
    folder = tmp_path_factory.mktemp("environment")
    call(sys.executable, "-m", "venv", folder, cwd=folder)
    call(folder / "bin/pip", "install", f"{wheel}[encryption]", cwd=folder)
    return folder / "bin/python"


def test_the_wheel_is_small_and_whole(wheel):
    assert "manylinux" in wheel.name and wheel.stat().st_size < 4_000_000
    with zipfile.ZipFile(wheel) as archive:
        files = [Path(name) for name in archive.namelist() if name.startswith("pyonnx/")]
        assert any(name.endswith(".dist-info/licenses/NOTICE") for name in archive.namelist())
    assert not {file.suffix for file in files} & {".c", ".h", ".pyx", ".pxd"}
    for pattern in ("*.py", "*.pyi", "py.typed"):
        sources = corpus.PROJECT.glob(f"pyonnx/**/{pattern}")
        assert {path.relative_to(corpus.PROJECT) for path in sources} <= set(files)


def test_everything_works_from_the_wheel(python, outside, tmp_path):
    weights = sample(2, 3)
    onnx.save(node_model("MatMul", sample(2, 2), weights, constant=[1])[0], tmp_path / "m.onnx")
    for command in COMMANDS:
        call(python.with_name("pyonnx"), *command.split(), cwd=tmp_path)
    assert call(python, "-c", DROP_IN, cwd=tmp_path).splitlines() == [str(weights.tolist())] * 2
    check_answers(python, cwd=outside)


def test_models_run_on_what_musl_has(python, outside):
    """NumPy is the only dependency with wheels there, and a thread's stack has 128 KiB."""
    # A build for glibc gives AVX-512's tiles a buffer on the stack that one for musl halves.
    cap = {"PYONNX_ISA": "avx2"} if platform.machine() == "x86_64" else {}
    check_answers(python, "-c", AS_ON_MUSL, cwd=outside, OMP_STACKSIZE="128K", **cap)


@needs("qemu-x86_64")
@pytest.mark.skipif(platform.machine() != "x86_64", reason="needs an x86-64 wheel")
@pytest.mark.parametrize(
    ("cpu", "isa", "models"),
    [
        ("Haswell", "avx2", OF_EVERY_KIND),
        ("Haswell,-f16c", "portable", ["minilm-fp16"]),
        ("Nehalem", "portable", OF_EVERY_KIND),
    ],
    ids=["Haswell", "no-f16c", "Nehalem"],
)
def test_older_processors(python, outside, cpu, isa, models):
    emulator = ["qemu-x86_64", "-cpu", cpu, "-U", "OPENBLAS_CORETYPE"]  # That would suit the host.
    printed = check_answers(*emulator, python, cwd=outside, models=models)
    assert printed.split()[-1] == isa


@pytest.mark.parametrize("other", ["torch", "sklearn.cluster"])
@pytest.mark.parametrize("installed", [False, True], ids=["checkout", "wheel"])
def test_beside_another_openmp_library(python, outside, other, installed):
    """The environment that exports the corpus has both. A wheel brings an OpenMP of its own."""
    (site,) = python.parent.parent.glob("lib/*/site-packages")
    for order in ((other, "pyonnx"), ("pyonnx", other)):
        command = [corpus.exporter(), "-c", NEIGHBOURS.format(*order), corpus.get("minilm").name]
        call(*command, cwd=outside, PYTHONPATH=str(site if installed else corpus.PROJECT))


def check_installation(python, outside, *wanted, more_tests=()):
    call(python, "-m", "pip", "install", *TEST_PACKAGES, *wanted, cwd=outside)
    check_answers(python, cwd=outside)
    run_tests(python, tests=[*PORTABLE_TESTS, *more_tests], cwd=outside)


@needs("micromamba")
def test_the_sdist_on_the_oldest_python_numpy_and_onnx(dist, outside, tmp_path):
    python = conda_python(tmp_path / "python", OLDEST[0], "pip")
    check_installation(python, outside, *dist.glob("*.tar.gz"), *OLDEST[1:])


@needs("micromamba")
def test_a_git_url_on_free_threaded_python(dist, outside, tmp_path):
    python = conda_python(tmp_path / "python", *FREE_THREADED, "pip")
    check_installation(python, outside, f"git+{dist.parent.as_uri()}", more_tests=THREADING_TESTS)
