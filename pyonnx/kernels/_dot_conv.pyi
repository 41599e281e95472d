from typing import Any

import numpy as np

from pyonnx.kernels._dot_packing import DotWeights
from pyonnx.kernels._fused import Fused
from pyonnx.kernels._step import Step
from pyonnx.kernels._window import Window

class NarrowConv(Fused):
    def __init__(self, window: Window, weights: DotWeights, channels: int) -> None: ...

class IntegerConv(Step):
    def __init__(
        self, window: Window, weights: DotWeights | np.ndarray[Any, Any], channels: int
    ) -> None: ...
    def round_to(self, grid: Any) -> None: ...
    def add(self, addend: Any, total: Any) -> None: ...
