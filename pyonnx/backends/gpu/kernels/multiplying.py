"""The launches of a product, which matrices and convolutions share: tiles, splits and weights."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

import numpy as np

from pyonnx.backends.gpu.kernels.expressions import epilogue
from pyonnx.backends.gpu.tensors import FLOAT16, Known, Tensor, require, shader_axes
from pyonnx.backends.gpu.trace import THREADS, Trace, groups_for
from pyonnx.ir import Array
from pyonnx.ops.fused.layers import Activation
from pyonnx.passes.precision import ranges

_THIN_ROWS = 8  # Up to so many, reading B once for each row beats a tile that is mostly empty.
_THIN_COLUMNS = 16  # Of a workgroup, as `thin_product.wgsl` has it.
_LEAST_PART = 64  # Steps of a tile's sum that are worth a workgroup.
_LEAST_THIN_PART = 2048
_LONGEST_PART = 1 << 16  # Longer sums lose digits, and outlast some drivers' loop guards.
_MOST_LARGE_SHARE = 0.3  # Large tiles for each small one. A quarter would waste nothing.


class Tile(NamedTuple):
    across: int  # Threads.
    height: int  # Rows of a thread.
    width: int  # Vectors of a thread.

    @property
    def rows(self) -> int:
        return THREADS // self.across * self.height

    @property
    def columns(self) -> int:
        return 4 * self.across * self.width

    @property
    def constants(self) -> dict[str, Any]:
        return self._asdict() | {
            "a_loads": self.rows // 64,
            "b_loads": groups_for(self.columns, 64),
        }


_NARROW, _SMALL, _LARGE = Tile(8, 4, 1), Tile(16, 4, 1), Tile(16, 8, 2)


class Left(NamedTuple):
    """A, as [..., rows, depth]. For a convolution that is only its start and its batch."""

    tensor: Tensor
    parameters: dict[str, Any]
    constants: dict[str, Any]

    @classmethod
    def of(cls, a: Tensor) -> Left:
        return cls(a, {"a_row": a.strides[-2], "a_step": a.strides[-1]}, {})


class Right(NamedTuple):
    """Some columns of B, as [..., depth, columns]. Packed rows are whole, aligned vectors."""

    tensor: Tensor
    is_packed: bool = False
    bits: int = 0  # Of codes, which `tensor` then holds in words.
    block: int = 0
    scales: Tensor | None = None
    zeros: Tensor | None = None


class Finish(NamedTuple):
    """What is done to the sums. The tensors broadcast to the result."""

    bias: Tensor | None = None
    residual: Tensor | None = None
    activation: Activation | None = None

    @property
    def added(self) -> tuple[Tensor | None, Tensor | None]:
        return self.bias, self.residual


def column_runs(trace: Trace, columns: int, column_bytes: int) -> list[slice]:
    """Weights that are too large for one binding are cut into several."""
    width = trace.limits.binding // max(column_bytes, 1) & -4
    require(width)
    return [slice(start, min(start + width, columns)) for start in range(0, columns, width)]


def in_vectors(matrix: Array) -> Array:
    """Contiguous, with zeros to fill the last vector of each row."""
    padded = np.zeros((*matrix.shape[:-1], -(-matrix.shape[-1] // 4) * 4), matrix.dtype)
    padded[..., : matrix.shape[-1]] = matrix
    return padded


def weights(
    trace: Trace, b: Tensor | Known, purpose: Hashable, arrange: Callable[[Any], Any]
) -> list[Right]:
    """`arrange(b)`, which is [..., depth, columns]. A constant is arranged and packed only once."""
    if not (isinstance(b, Known) and b.is_constant):
        return [Right(arrange(trace.tensor(b)))]

    def pack() -> list[Right]:
        matrix = arrange(b.array)
        require(matrix.size)
        if trace.hints.narrow_weights and (narrow := ranges.narrowed(matrix, "fp16")) is not None:
            matrix = narrow
        element = "f16" if matrix.dtype == FLOAT16 else "f32"
        runs = column_runs(trace, matrix.shape[-1], matrix[..., 0].nbytes)
        parts = [(trace.constant(in_vectors(matrix[..., run]), element), run) for run in runs]
        return [Right(part.part(-1, 0, run.stop - run.start), True) for part, run in parts]

    return trace.once(b, (purpose, trace.hints.narrow_weights), pack)


def multiply(
    trace: Trace, a: Left, b: list[Right], y: Tensor, finish: Finish, has_fixed_width: bool
) -> None:
    """Write [..., rows, columns] to `y`, whose rows are contiguous.

    `has_fixed_width` says that other runs have as many columns, so shaders may count on that.
    """
    has_fixed_width |= b[0].is_packed
    wide = has_fixed_width and y.shape[-1] % 4 == 0
    added = [x and x.broadcast(y.shape) for x in finish.added]
    start = 0
    for right in b:
        columns = right.tensor.shape[-1]
        bias, residual = (x and x.part(-1, start, columns) for x in added)
        own = Finish(bias, residual, finish.activation)
        _launch(trace, a, right, y.part(-1, start, columns), own, wide, has_fixed_width)
        start += columns
    if finish.activation:
        trace.algorithm += f" {finish.activation.name}"


def _launch(
    trace: Trace, a: Left, b: Right, y: Tensor, finish: Finish, wide: bool, has_fixed_width: bool
) -> None:
    *batch, rows, columns = y.shape
    depth, count = b.tensor.shape[-2], math.prod(batch)
    tiles: list[Tile | None] = [None, _SMALL]  # None is the thin form.
    if has_fixed_width and columns <= _NARROW.columns:
        tiles = [None, _NARROW]
    elif columns >= _LARGE.columns or not has_fixed_width:
        tiles.append(_LARGE)
    chosen = _choose(tiles, count, rows, columns, trace.limits.full_grid)
    grid = _grid(chosen, rows, columns)
    part = _part(chosen, depth, trace.limits.full_grid // max(count * math.prod(grid), 1))
    parts, width = max(groups_for(depth, part), 1), groups_for(columns, 4)
    partials = trace.empty((parts if parts > 1 else 0, count, rows, 4 * width))

    activation, parameters = epilogue(finish.activation)
    common: dict[str, Any] = {"rows": rows, "columns": columns, "parts": parts, **parameters}
    common |= _addressing(a.tensor, b.tensor, y, finish) | {"y_part": count * rows * 4 * width}
    added = {"bias": finish.bias, "residual": finish.residual}
    reads = {"a": a.tensor, "b": b.tensor, "scales": b.scales, "zeros": b.zeros, **added}
    own = common | a.parameters | {"depth": depth, "part": part}
    own |= {"tiles": (*grid, parts, count), "block_shift": b.block.bit_length() - 1}
    constants: dict[str, Any] = {"activation": activation, "is_packed": b.is_packed, "bits": b.bits}
    constants |= a.constants | {"quarters": 8 // (b.bits or 8)}
    for tile in tiles if trace.compiles_spares else [chosen]:
        trace.launch(
            "thin_product" if tile is None else "tiled_product",
            math.prod(grid) * parts * count,
            reads,
            {"y": y, "partials": partials},
            own,
            wide=wide,
            spare=tile != chosen,
            **constants | (tile.constants if tile else {}),
        )
    if parts > 1 or trace.compiles_spares:
        trace.launch(
            "joined_product",
            groups_for(count * rows * width),
            {"partials": partials, **added},
            {"y": y},
            common | {"tiles": (width, rows, count, 1)},
            wide=wide,
            spare=parts == 1,
            activation=activation,
        )
    words = [
        "thin" if chosen is None else f"{chosen.rows}x{chosen.columns}",
        f"in {parts} parts" * (parts > 1),
        f"{b.bits}-bit" if b.bits else "fp16" * (b.tensor.element == "f16"),
    ]
    trace.algorithm = " ".join(filter(None, words))


def _addressing(a: Tensor, b: Tensor, y: Tensor, finish: Finish) -> dict[str, Any]:
    batch = y.shape[:-2]
    tensors = {"a": a, "b": b, "y": y, "bias": finish.bias, "residual": finish.residual}
    strides = {
        name: x.broadcast((*batch, *x.shape[-2:])).strides if x else (0,) * y.ndim
        for name, x in tensors.items()
    }
    of_batch = {f"{name}_batch": own[:-2] for name, own in strides.items()}
    parameters = shader_axes({"batch": batch, **of_batch})
    for name in ("b", "y", "bias", "residual"):
        parameters[f"{name}_row"], parameters[f"{name}_step"] = strides[name][-2:]
    return parameters | {"b_row": b.strides[-2]}


def _grid(tile: Tile | None, rows: int, columns: int) -> tuple[int, int]:
    if tile is None:
        return rows, groups_for(columns, _THIN_COLUMNS)
    return groups_for(columns, tile.columns), groups_for(rows, tile.rows)


def _choose(
    tiles: list[Tile | None], count: int, rows: int, columns: int, full_grid: int
) -> Tile | None:
    """The large tile does twice the work for each load, if it fills the GPU and wastes little."""
    if rows <= _THIN_ROWS:
        return None
    large, small = (count * math.prod(_grid(tile, rows, columns)) for tile in (_LARGE, _SMALL))
    is_worthwhile = full_grid <= large <= _MOST_LARGE_SHARE * small
    return _LARGE if _LARGE in tiles and is_worthwhile else tiles[1]


def _part(tile: Tile | None, depth: int, wanted: int) -> int:
    """How many steps of the sum a workgroup takes. Few tiles are made more by splitting it."""
    least = _LEAST_THIN_PART if tile is None else _LEAST_PART
    part = min(max(groups_for(depth, max(wanted, 1)), least), _LONGEST_PART)
    return groups_for(part, 16) * 16
