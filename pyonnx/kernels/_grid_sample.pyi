from pyonnx.kernels._step import Step

class GridSample(Step):
    def __init__(self, mode: str, padding: str, align_corners: int) -> None: ...
