"""`python -m pyonnx.compat script.py`."""

import argparse
import importlib.util
import os
import runpy
import sys

from pyonnx.compat import install


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="python -m pyonnx.compat",
        usage="%(prog)s [-h] (SCRIPT | -m MODULE) [ARGUMENT ...]",
        description="Run a Python program with pyonnx in the place of onnxruntime.",
        epilog="example: python -m pyonnx.compat -m piper -m voice.onnx -f hello.wav -- Hello",
    )
    parser.add_argument("-m", dest="is_module", action="store_true", help="run a module")
    parser.add_argument("program", metavar="SCRIPT", help="a file, or with -m a module's name")
    own = 3 if sys.argv[1:2] == ["-m"] else 2  # All later arguments are the program's.
    options = parser.parse_args(sys.argv[1:own])
    sys.argv = [options.program, *sys.argv[own:]]

    if options.is_module:
        install()
        if not importlib.util.find_spec(options.program.partition(".")[0] or "?"):
            parser.error(f"there is no module named {options.program}")
        runpy.run_module(options.program, run_name="__main__", alter_sys=True)
    else:
        if not os.path.exists(options.program):
            parser.error(f"{options.program} does not exist")
        if not getattr(sys.flags, "safe_path", sys.flags.isolated):
            sys.path[0] = os.path.dirname(os.path.realpath(options.program))
        install()
        runpy.run_path(os.path.abspath(options.program), run_name="__main__")


if __name__ == "__main__":
    main()
