"""The order in which a model is optimised."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from pyonnx.errors import InputError
from pyonnx.ir import Graph, Model
from pyonnx.passes import simplifications

LEVELS = ("none", "basic", "all")


@dataclass(frozen=True)
class Options:
    disabled: frozenset[str]
    portable: bool  # Whether only standard operators may be made.
    report: Any  # Where fusions record what they did and refused, or None.


class Stage(NamedTuple):
    """One walk over a graph and its subgraphs, which leaves them tidy and their types current."""

    level: str  # The lowest that runs it.
    names: Sequence[str]  # Its rewrites, each of which can be disabled.
    run: Callable[[Graph, Options], object]


def _simplify(graph: Graph, options: Options) -> None:
    simplifications.Sweep(simplifications.SIMPLIFICATIONS, options.disabled, options.portable).run(
        graph
    )


PIPELINE = [
    Stage("basic", simplifications.NAMES, _simplify),
]


def pass_names() -> list[str]:
    """Every name that `disable` accepts, in the order that they first run."""
    return list(dict.fromkeys(name for stage in PIPELINE for name in stage.names))


def run_pipeline(
    model: Model,
    level: str = "all",
    disable: Collection[str] = (),
    *,
    portable: bool = False,
    report: Any = None,
) -> None:
    """Optimise an upgraded model in place. Names in `disable` that aren't passes are ignored."""
    if level not in LEVELS:
        raise InputError(
            f"optimize is {level!r}, but must be one of {', '.join(map(repr, LEVELS))}"
        )
    options = Options(frozenset(disable), portable, report)
    for stage in PIPELINE:
        if LEVELS.index(stage.level) <= LEVELS.index(level):
            stage.run(model.graph, options)
