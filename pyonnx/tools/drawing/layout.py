"""Placing the boxes of an acyclic graph in rows, from the top down.

An arrow that passes rows runs in a lane, which takes a narrow place in each of them. All the arrows
from one box share its lane. Rows are then swept down and up, moving each place toward its
neighbours, so the time grows only with the number of places.
"""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, field

GAP = 16
_SWEEPS = 4
_LANE_WEIGHT = 3.0  # Lanes give way less than boxes do, which keeps them straight.


@dataclass(eq=False)
class Place:
    """`x` is its middle. Arrows lead to it from the places `above`, in the row before."""

    box: int | None  # None for a part of a lane.
    width: float = 0.0
    x: float = 0.0
    above: list[Place] = field(default_factory=list)
    below: list[Place] = field(default_factory=list)


def lay_out(sources: Sequence[Sequence[int]], widths: Sequence[float]) -> list[list[Place]]:
    """The rows of places. A box's sources must come before it."""
    rows = _fill_rows(sources, widths)
    for _ in range(_SWEEPS):
        for row in rows:
            _settle(row, [_middle(place.above, place.x) for place in row])
        for row in reversed(rows):
            _settle(row, [_middle(place.above + place.below, place.x) for place in row])
    return rows


def _ranks(sources: Sequence[Sequence[int]]) -> list[int]:
    """Each box's row: as early as it can be, then later where that makes arrows no longer."""
    ranks: list[int] = []
    readers: list[list[int]] = [[] for _ in sources]
    for box, feeding in enumerate(sources):
        ranks.append(max((ranks[source] + 1 for source in feeding), default=0))
        for source in feeding:
            readers[source].append(box)
    for box in reversed(range(len(sources))):
        if readers[box] and len(sources[box]) <= 1:
            ranks[box] = min(ranks[reader] for reader in readers[box]) - 1
    return ranks


def _fill_rows(sources: Sequence[Sequence[int]], widths: Sequence[float]) -> list[list[Place]]:
    ranks = _ranks(sources)
    rows: list[list[Place]] = [[] for _ in range(max(ranks, default=-1) + 1)]
    lanes: list[list[Place]] = []  # For each box, its own place and then its lane's.

    def add(place: Place, rank: int, above: list[Place]) -> Place:
        place.above = above
        for upper in above:
            upper.below.append(place)
        rows[rank].append(place)
        return place

    for box, rank in enumerate(ranks):
        for source in sources[box]:
            lane = lanes[source]
            for row in range(ranks[source] + len(lane), rank):
                lane.append(add(Place(None), row, [lane[-1]]))
        above = [lanes[source][rank - 1 - ranks[source]] for source in sources[box]]
        lanes.append([add(Place(box, widths[box]), rank, above)])
    return rows


def _middle(places: list[Place], default: float) -> float:
    return sum(place.x for place in places) / len(places) if places else default


def _settle(row: list[Place], wishes: list[float]) -> None:
    """Order the row by the wishes, and come as near to them as no overlap allows.

    Less the room that the places before it need, each place's x must not fall from one to the
    next. That is isotonic regression, solved by pooling the neighbours that are out of order.
    """
    wish_of = dict(zip(row, wishes))
    row.sort(key=wish_of.__getitem__)
    steps = ((a.width + b.width) / 2 + GAP for a, b in itertools.pairwise(row))
    offsets = list(itertools.accumulate(steps, initial=0.0))
    pools: list[tuple[float, float, int]] = []  # The mean, weight and number of their places.
    for place, offset in zip(row, offsets):
        mean, weight, count = wish_of[place] - offset, _LANE_WEIGHT if place.box is None else 1.0, 1
        while pools and pools[-1][0] > mean:
            other_mean, other_weight, other_count = pools.pop()
            mean = (mean * weight + other_mean * other_weight) / (weight + other_weight)
            weight, count = weight + other_weight, count + other_count
        pools.append((mean, weight, count))
    means = (mean for mean, _, count in pools for _ in range(count))
    for place, mean, offset in zip(row, means, offsets):
        place.x = mean + offset
