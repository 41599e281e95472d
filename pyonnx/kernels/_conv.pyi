from collections.abc import Sequence

from pyonnx.kernels._fused import Fused
from pyonnx.kernels._packing import Packed
from pyonnx.kernels._window import Window

class Conv(Fused):
    def __init__(
        self, window: Window, weights: Packed, channels: int, depthwise: bool, allow_winograd: bool
    ) -> None: ...

class ConvTranspose(Fused):
    def __init__(
        self,
        window: Window,
        phases: list[tuple[Packed, Sequence[tuple[int, range]]]],
        channels: int,
        depthwise: bool,
    ) -> None: ...
