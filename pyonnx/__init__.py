"""A fast, small ONNX inference engine for CPUs."""
