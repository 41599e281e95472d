from typing import Any

from pyonnx.kernels._step import Step

TRANSFORMS: tuple[str, ...]

class Trees(Step):
    def __init__(self, ensemble: Any) -> None: ...
