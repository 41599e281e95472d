"""The operators of ai.onnx.ml: classical machine learning, as its converters write it."""
