"""Inferring types, shapes and the contents of small tensors before a model runs."""

from pyonnx.shapes.inference import infer_graph, infer_node

__all__ = ["infer_graph", "infer_node"]
