from pyonnx.kernels._step import Step
from pyonnx.kernels._window import Window

class Pooling(Step):
    def __init__(self, window: Window, average: bool, count_padding: bool) -> None: ...
