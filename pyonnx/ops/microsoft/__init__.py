"""The com.microsoft operators that onnxruntime's optimizers and quantisers write into files."""
