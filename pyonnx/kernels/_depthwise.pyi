from pyonnx.kernels._fused import Fused
from pyonnx.kernels._packing import Packed
from pyonnx.kernels._window import Window

class DepthwiseConv(Fused):
    def __init__(
        self,
        window: Window,
        weights: Packed,
        expansion_weights: Packed | None = ...,
        expansion: Fused | None = ...,
    ) -> None: ...
