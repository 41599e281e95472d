import numpy as np
from numpy.typing import NDArray

from pyonnx.kernels._packing import Packed
from pyonnx.kernels._step import Step

class Recurrent(Step):
    def __init__(
        self,
        input_weights: Packed,
        state_weights: Packed,
        candidate_weights: Packed | None,
        biases: NDArray[np.float32],
        reverse: bool,
        batch_first: bool,
    ) -> None: ...
