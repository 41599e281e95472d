"""`python -m pyonnx` is the `pyonnx` command."""

import sys

from pyonnx.cli import main

if __name__ == "__main__":
    sys.exit(main())
