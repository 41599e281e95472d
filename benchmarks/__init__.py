"""Benchmarks against other engines, and the corpus of real models that they share with the tests.

Each of `compare`, `kernels`, `operators`, `startup` and `scaling` runs as `python -m benchmarks.X`.
"""

import os

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # Before anything imports onnxruntime.
