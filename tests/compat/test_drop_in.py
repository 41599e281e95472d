import re
from pathlib import Path

import onnxruntime
import pytest
from onnxruntime.capi import onnxruntime_pybind11_state

from pyonnx import InputError, compat
from pyonnx.compat import api, exceptions
from tests.compat.support import on_both_engines, printed, python

WHICH = """
import json, multiprocessing, sys
import onnxruntime

def is_ours():
    return "pyonnx" in onnxruntime.get_build_info()

if __name__ == "__main__":
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        print(json.dumps([is_ours(), pool.apply(is_ours), sys.argv[1:]]))
"""


def test_every_use_has_the_outcome_that_it_has_on_onnxruntime(tmp_path):
    ours, theirs = on_both_engines(Path(__file__).with_name("scripts") / "observe.py", cwd=tmp_path)
    assert ours == theirs
    refused = [name for name, outcome in ours.items() if isinstance(outcome, dict)]
    assert all(re.match(r"(missing|unknown|wrong|no\w*) |.*wrong_", name) for name in refused)


def test_it_invents_no_names_and_has_every_exception():
    assert set(api.__all__) <= set(dir(onnxruntime))
    classes = [x for x in vars(onnxruntime_pybind11_state).values() if isinstance(x, type)]
    assert {x.__name__ for x in classes if issubclass(x, Exception)} <= set(exceptions.__all__)


@pytest.mark.parametrize("program", [["which.py"], ["-m", "which"]])
def test_a_program_and_its_children_get_pyonnx(program, tmp_path):
    (tmp_path / "which.py").write_text(WHICH)
    arguments = ["-m", "--help", "--", "x"]
    seen = printed("-m", "pyonnx.compat", *program, *arguments, cwd=tmp_path)
    assert seen == [True, True, arguments]


def test_a_script_finds_its_neighbours_and_keeps_its_exit_code(tmp_path):
    (tmp_path / "app").mkdir()
    (tmp_path / "app/neighbour.py").write_text("CODE = 7")
    (tmp_path / "app/main.py").write_text("import neighbour; raise SystemExit(neighbour.CODE)")
    assert python("-m", "pyonnx.compat", "app/main.py", cwd=tmp_path).returncode == 7


@pytest.mark.parametrize("program", [["absent.py"], ["-m", "absent"]])
def test_a_missing_program_is_named(program, tmp_path):
    finished = python("-m", "pyonnx.compat", *program, cwd=tmp_path)
    assert finished.returncode == 2
    assert "absent" in finished.stderr and "Traceback" not in finished.stderr


def test_installing_twice_is_harmless(tmp_path):
    code = """from pyonnx.compat import install; install(); import onnxruntime as first; install()
import onnxruntime; print(int(onnxruntime is first and "pyonnx" in first.get_build_info()))"""
    assert printed("-c", code, cwd=tmp_path) == 1


def test_installing_after_the_real_one_is_an_error():
    with pytest.raises(InputError, match="already been imported"):
        compat.install()
