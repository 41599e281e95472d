from collections.abc import Sequence

class Window:
    def __init__(
        self,
        kernel: Sequence[int],
        *,
        strides: Sequence[int] | None = ...,
        dilations: Sequence[int] | None = ...,
        pads: Sequence[int] | None = ...,
        auto_pad: str = ...,
        ceil_mode: int = ...,
        may_overhang: bool = ...,
        output_padding: Sequence[int] | None = ...,
        output_shape: Sequence[int] | None = ...,
    ) -> None: ...
