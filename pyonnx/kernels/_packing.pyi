from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

class Packed:
    groups: int
    k: int
    n: int
    def __init__(
        self,
        pieces: Sequence[NDArray[np.float32]],
        allocate: Callable[[int], NDArray[np.uint8]],
        threads: int,
    ) -> None: ...
