"""The AVX-512 tiles, on SIMDe's portable intrinsics, where the processor lacks them."""

import sys
from pathlib import Path

import pytest

from pyonnx.backends.cpu.kernels import available_isas
from tests.platforms.builds import build_copy, call

pytestmark = [
    pytest.mark.full,
    pytest.mark.skipif(available_isas()[0] != "avx2", reason="needs AVX2 without AVX-512"),
    pytest.mark.skipif(not Path("/usr/include/simde").is_dir(), reason="needs libsimde-dev"),
]


def test_the_kernel_tests_pass(tmp_path):
    build_copy(tmp_path, PYONNX_EMULATE_AVX512="1")
    options = "--quiet", "-n", "2", "-k", "avx512"
    call(sys.executable, "-m", "pytest", *options, "tests/backends/cpu/kernels", cwd=tmp_path)
