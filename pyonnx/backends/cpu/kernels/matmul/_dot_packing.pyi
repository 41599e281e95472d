from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pyonnx.backends.cpu.kernels.matmul._packing import Matrices

class Kernel:
    name: str
    precision: str
    speedup: int
    is_native: bool
    @property
    def multiplies_bytes(self) -> bool: ...

def dot_kernels() -> list[Kernel]: ...

class DotWeights(Matrices):
    scales: NDArray[np.float32] | None
    def __init__(
        self,
        kernel: Kernel,
        pieces: Sequence[NDArray[Any]],
        allocate: Callable[[int], NDArray[np.uint8]],
        threads: int,
        *,
        zero_points: ArrayLike = ...,
        scales: ArrayLike | None = ...,
        rectified: bool = ...,
    ) -> None: ...
