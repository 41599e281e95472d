"""Decision trees as flat arrays, in which every branch asks the same question.

ONNX has seven comparisons and a flag for missing values. Here a branch only asks whether a feature
lies in a closed interval, which NaN never does. So a missing value is steered by choosing which
side is the interval, and a set becomes a chain of single points.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pyonnx.ir import Array

LEQ, LT, GTE, GT, EQ, NEQ, MEMBER, LEAF = range(8)


class Nodes(NamedTuple):
    """Parallel arrays, with the comparisons as ONNX has them. Children are positions in them."""

    modes: Array
    features: Array
    thresholds: Array
    missing_is_true: Array
    if_true: Array
    if_false: Array


class Votes(NamedTuple):
    """Parallel arrays: on reaching a node, a weight goes to a target."""

    nodes: Array
    targets: Array
    weights: Array


@dataclass(frozen=True)
class Forest:
    """Node i leads to `children[i, 1]` if `low[i] <= x[features[i]] <= high[i]`, else to
    `children[i, 0]`. A leaf leads to itself, and casts the votes `first_vote[i]:first_vote[i + 1]`.

    Every index is in range, and every path ends in a leaf.
    """

    roots: Array
    features: Array
    low: Array
    high: Array
    children: Array
    is_branch: Array
    first_vote: Array
    vote_targets: Array
    vote_weights: Array
    width: int  # The least number of features that a row must have.

    def leaves(self, rows: Array) -> Array:
        """The leaf that each row reaches in each tree."""
        reached = np.tile(self.roots, len(rows))
        walking = np.flatnonzero(self.is_branch[reached])
        while walking.size:
            at = reached[walking]
            value = rows[walking // len(self.roots), self.features[at]]
            inside = (self.low[at] <= value) & (value <= self.high[at])
            reached[walking] = at = self.children[at, inside.astype(np.intp)]
            walking = walking[self.is_branch[at]]
        return reached.reshape(len(rows), len(self.roots))

    def votes(self, rows: Array) -> tuple[Array, Array, Array]:
        """The row, target and weight of every vote that is cast."""
        leaves = self.leaves(rows).ravel()
        counts = self.first_vote[leaves + 1] - self.first_vote[leaves]
        offsets = self.first_vote[leaves + 1] - counts.cumsum()  # From a vote's turn to its place.
        cast = np.arange(counts.sum()) + offsets.repeat(counts)
        owners = np.arange(len(rows)).repeat(len(self.roots)).repeat(counts)
        return owners, self.vote_targets[cast], self.vote_weights[cast]


def check_parallel(prefix: str, *columns: Array) -> None:
    if any(column.shape != (len(columns[0]),) for column in columns):
        raise ValueError(f"the attributes {prefix}_* must be lists of the same length")


def check_range(name: str, indices: Array, size: int) -> None:
    outside = indices[(indices < 0) | (indices >= size)]
    if outside.size:
        raise ValueError(f"{name} {outside[0]} is out of range: there are {size}")


def flatten(roots: Array, nodes: Nodes, votes: Votes, sets: Sequence[Array] = ()) -> Forest:
    """`sets` holds the members for each MEMBER node, in order."""
    check_parallel("nodes", *nodes)
    nodes = _with_missing_points_apart(_with_sets_as_chains(nodes, sets))
    is_branch, itself = nodes.modes != LEAF, np.arange(len(nodes.modes))
    low, high, inside_is_true = _intervals(nodes)
    sides = np.stack([nodes.if_false, nodes.if_true], axis=1)
    children = np.where(inside_is_true[:, None], sides, sides[:, ::-1])
    children = np.where(is_branch[:, None], children, itself[:, None])
    features = np.where(is_branch, nodes.features, 0)
    check_range("feature", features, 2**31 - 1)
    _check_paths_end(children, is_branch)
    order = np.argsort(votes.nodes, kind="stable")
    return Forest(
        roots=roots,
        features=features,
        low=low,
        high=high,
        children=children,
        is_branch=is_branch,
        first_vote=np.searchsorted(votes.nodes[order], np.arange(len(itself) + 1)),
        vote_targets=votes.targets[order],
        vote_weights=votes.weights[order],
        width=int(features[is_branch].max(initial=-1)) + 1,
    )


def _with_sets_as_chains(nodes: Nodes, sets: Sequence[Array]) -> Nodes:
    """Each MEMBER node becomes a test for a missing value, followed by one for each member."""
    heads = np.flatnonzero(nodes.modes == MEMBER)
    if len(heads) != len(sets):
        raise ValueError(f"{len(heads)} nodes test membership, but there are {len(sets)} sets")
    if not sets:
        return nodes
    sizes = np.array([len(members) for members in sets])
    ends, origin = sizes.cumsum(), heads.repeat(sizes)
    links = Nodes(*(column[origin] for column in nodes))
    following = len(nodes.modes) + np.arange(1, ends[-1] + 1)
    is_last = np.isin(np.arange(1, ends[-1] + 1), ends)
    links = links._replace(
        modes=np.full(len(origin), EQ),
        thresholds=np.concatenate(sets),
        missing_is_true=np.zeros(len(origin), bool),
        if_false=np.where(is_last, links.if_false, following),
    )
    joined = Nodes(*map(np.concatenate, zip(nodes, links)))
    joined.modes[heads], joined.thresholds[heads] = LT, -np.inf
    joined.if_false[heads[sizes > 0]] = len(nodes.modes) + (ends - sizes)[sizes > 0]
    return joined


def _with_missing_points_apart(nodes: Nodes) -> Nodes:
    """No interval gives "equal or missing", so that takes two nodes."""
    heads = np.flatnonzero((nodes.modes == EQ) & nodes.missing_is_true)
    joined = Nodes(*(np.concatenate([column, column[heads]]) for column in nodes))
    joined.modes[heads], joined.thresholds[heads] = LT, -np.inf
    joined.if_false[heads] = len(nodes.modes) + np.arange(len(heads))
    return joined


def _intervals(nodes: Nodes) -> tuple[Array, Array, Array]:
    """Each node's bounds, and whether the values within them take its true branch."""
    modes, threshold = nodes.modes, nodes.thresholds
    is_point = (modes == EQ) | (modes == NEQ)
    negated = np.where(is_point, modes == NEQ, nodes.missing_is_true)  # NaN != t is always true.
    lies_below = ((modes == LEQ) | (modes == LT)) ^ negated
    is_open = ((modes == LT) | (modes == GT)) ^ negated
    direction = np.where(lies_below, -np.inf, np.inf)
    beyond = np.where(threshold == direction, np.nan, np.nextafter(threshold, direction))
    edge = np.where(is_open, beyond, threshold)
    edge = np.where(negated & np.isnan(threshold), -direction, edge)
    low = np.where(is_point, threshold, np.where(lies_below, -np.inf, edge))
    high = np.where(is_point, threshold, np.where(lies_below, edge, np.inf))
    return low, high, ~negated


def _check_paths_end(children: Array, is_branch: Array) -> None:
    """Takes away the branches that nothing leads to, a level at a time. A cycle is left over."""
    parents = np.bincount(children[is_branch].ravel(), minlength=len(children))
    level = np.flatnonzero(is_branch & (parents == 0))
    while level.size:
        below = children[level].ravel()
        np.subtract.at(parents, below, 1)
        level = np.unique(below[is_branch[below] & (parents[below] == 0)])
    if parents.any():
        raise ValueError("the nodes of a tree form a cycle")
