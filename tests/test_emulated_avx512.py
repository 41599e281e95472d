"""The AVX-512 tiles, on SIMDe's portable intrinsics, where the processor lacks them."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from benchmarks.corpus import PROJECT
from pyonnx.kernels import available_isas

pytestmark = [
    pytest.mark.full,
    pytest.mark.skipif(available_isas()[0] != "avx2", reason="needs AVX2 without AVX-512"),
    pytest.mark.skipif(not Path("/usr/include/simde").is_dir(), reason="needs libsimde-dev"),
]


def test_the_kernel_tests_pass(tmp_path):
    for name in ("pyonnx", "csrc", "tests", "benchmarks"):
        shutil.copytree(PROJECT / name, tmp_path / name)
    for name in ("setup.py", "pyproject.toml", "README.md"):
        shutil.copy(PROJECT / name, tmp_path)
    environment = os.environ | {"PYONNX_EMULATE_AVX512": "1", "PYONNX_ONLY": "_cpu"}
    for arguments in (
        ["setup.py", "--quiet", "build_ext", "--inplace", "--force"],
        ["-m", "pytest", "--quiet", "tests/kernels", "-k", "avx512"],
    ):
        subprocess.run([sys.executable, *arguments], cwd=tmp_path, env=environment, check=True)
