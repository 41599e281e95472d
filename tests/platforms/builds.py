"""Other builds of the kernels, made in a copy of the project, and running things on them."""

import os
import shutil
import subprocess
import sys

import pytest

from benchmarks import corpus

MODELS = ("minilm", "mobilenetv2", "silero-vad", "minilm-int8", "minilm-q4", "minilm-fp16")
_UNWANTED = (".*", "build", "dist", "*.egg-info", "*.so", "__pycache__")


def needs(*programs):
    missing = [name for name in programs if not shutil.which(name)]
    return pytest.mark.skipif(bool(missing), reason=f"needs {', '.join(missing)}")


def call(*command, cwd, **environment):
    """What the command printed. It must succeed."""
    inherited = {name: text for name, text in os.environ.items() if name != "PYTHONPATH"}
    done = subprocess.run(
        command,
        cwd=cwd,
        env=inherited | environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    assert done.returncode == 0, done.stdout[-5000:]
    return done.stdout


def download(*command, cwd):
    """As `call`, for an installer, which may be offline."""
    try:
        call(*command, cwd=cwd)
    except AssertionError as error:
        pytest.skip(f"can't download: {error}")


def copy_project(folder, *left_out):
    """The sources, without anything that was built. An earlier copy is brought up to date."""
    unwanted = shutil.ignore_patterns(*_UNWANTED, *left_out)
    return shutil.copytree(corpus.PROJECT, folder, ignore=unwanted, dirs_exist_ok=True)


def build_copy(folder, **environment):
    """Build a copy in place, with these variables set for setup.py. Gives what that printed."""
    command = [sys.executable, "setup.py", "--quiet", "build_ext", "--inplace"]
    return call(*command, cwd=copy_project(folder), **environment)


def conda_python(folder, version, *more):
    """Another Python, from conda-forge."""
    create = ["micromamba", "create", "--yes", "--quiet", "--channel", "conda-forge"]
    download(*create, "--prefix", folder, f"python={version}", *more, cwd=folder.parent)
    return folder / "bin" / "python"


def check_answers(*python, cwd, models=MODELS):
    """This Python's pyonnx gets real models right. Gives what it printed, which ends in its ISA."""
    names = [corpus.get(name).name for name in models]
    return call(*python, "-m", "tests.platforms.answers", *names, cwd=cwd)
