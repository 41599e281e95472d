from collections.abc import Sequence

from pyonnx.kernels._step import Step

class Narrow(Step):
    def __init__(self, step: Step, storage: Sequence[str], converts: bool) -> None: ...
