"""Running Python in a process of its own, as only one onnxruntime can be imported in each."""

import json
import os
import subprocess
import sys

from benchmarks.corpus import PROJECT


def python(*arguments, cwd):
    environment = os.environ | {"PYTHONPATH": str(PROJECT)}
    command = [sys.executable, *arguments]
    return subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True)


def printed(*arguments, cwd):
    """The JSON in the last line of output."""
    finished = python(*arguments, cwd=cwd)
    assert finished.returncode == 0, finished.stderr
    return json.loads(finished.stdout.splitlines()[-1])


def on_both_engines(*arguments, cwd):
    """What a script prints on pyonnx, and on onnxruntime."""
    return printed("-m", "pyonnx.compat", *arguments, cwd=cwd), printed(*arguments, cwd=cwd)
