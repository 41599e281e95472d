from pyonnx.kernels._step import Step

class NonMaxSuppression(Step):
    def __init__(self, center_point_box: int) -> None: ...
