"""Everything that is done to a model between reading it and compiling or writing it, in order."""

from __future__ import annotations

import enum
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

from pyonnx.errors import MISFITS, Error, InputError, ModelError
from pyonnx.ir import Graph, Model
from pyonnx.ops.core.custom import CustomOperator
from pyonnx.ops.core.registry import MICROSOFT
from pyonnx.passes import dequantization, fusions, rows, simplifications
from pyonnx.passes.decoders import Decoder, describe_decoder, length_switches
from pyonnx.passes.precision import Narrowing, Precision
from pyonnx.passes.report import Report
from pyonnx.passes.rewriter import RuleSet
from pyonnx.passes.upgrade import bind_custom_operators, upgrade
from pyonnx.shapes import infer_graph

LEVELS = ("none", "basic", "all")
PASS_FAILED = "a pass failed on the model"
_REMEDY = 'look for an invalid node with onnx.checker, or load it with optimize="none"'


@dataclass
class Job:
    """A model as it was read, what is asked for it, and what stages leave for later ones."""

    model: Model
    level: str = "all"
    disabled: Collection[str] = ()  # Names that aren't passes are ignored.
    precision: Precision = field(default_factory=Precision)
    operators: Mapping[str, CustomOperator[..., Any]] = field(default_factory=dict)
    portable: bool = False  # Whether it is for a file, which gets only standard operators.
    may_generate: bool = False
    report: Report | None = None  # Where fusions record what they did and refused.
    narrowing: Narrowing = field(init=False)
    decoder: Decoder | None = field(init=False, default=None)
    switches: frozenset[int] = field(init=False, default=frozenset())  # For `decoder`.

    @property
    def graph(self) -> Graph:
        return self.model.graph


class Stage(NamedTuple):
    """One walk over a graph and its subgraphs, which leaves them tidy and their types current."""

    level: str  # The lowest that runs it.
    run: Callable[[Job], object]
    names: Sequence[str] = ()  # Its rewrites. It is skipped if its only one is disabled.
    portable: bool | None = None  # True for written files only, False for sessions only.


class Place(enum.Enum):
    """Where a back end's stages go."""

    QUANTIZED = enum.auto()  # Before the float fusions, which would take a QDQ group apart.
    LAYERS = enum.auto()  # Once the graph is as simple as standard operators can make it.
    LEFTOVERS = enum.auto()  # For what no fusion took, and for how values are stored.
    DECODER = enum.auto()  # Once `Job.decoder` is known.


Passes: TypeAlias = Mapping[Place, Sequence[Stage]]


def fuse(rules: RuleSet, portable: bool | None = None) -> Stage:
    return Stage(
        "all", lambda job: rules.apply(job.graph, job.disabled, job.report), rules.names, portable
    )


def _prepare_narrowing(job: Job) -> None:
    """First of all, while the nodes that `keep_float32` names are still there."""
    job.narrowing = Narrowing(job.graph, job.precision)


def _simplify(job: Job) -> None:
    simplifications.simplify(job.graph, job.disabled, job.portable)


def _fold_dequantized(job: Job) -> None:
    if dequantization.fold_dequantized(job.graph):
        _simplify(job)


def _type_loops(job: Job) -> None:
    """What a loop of no trips gives follows from its body's types. Other levels have them."""
    if job.level == "none" and any(node.op in ("Loop", "Scan") for node in job.graph.all_nodes()):
        infer_graph(job.graph)


def _spell_out_float16(job: Job) -> None:
    if job.precision.name == "fp16":
        job.narrowing.spell_out(job.graph)


def _find_switches(job: Job) -> None:
    job.switches = length_switches(job.graph)


def _find_decoder(job: Job) -> None:
    job.decoder = describe_decoder(job.model, job.switches) if job.may_generate else None


PIPELINE: list[Stage | Place] = [
    Stage("none", _prepare_narrowing),
    Stage("none", lambda job: bind_custom_operators(job.graph, job.operators)),
    Stage("none", lambda job: upgrade(job.model, keep={MICROSOFT} if job.portable else ())),
    Stage("none", _type_loops),
    Stage("basic", _simplify, simplifications.NAMES),
    Stage("none", _find_switches, portable=False),
    Place.QUANTIZED,
    Stage("basic", _fold_dequantized, [dequantization.NAME], portable=False),
    fuse(fusions.STANDARD),
    fuse(fusions.FOR_FILES, portable=True),
    Stage("all", _simplify, simplifications.NAMES, portable=True),
    Stage("none", _spell_out_float16, portable=True),
    Place.LAYERS,
    Stage("all", lambda job: rows.skip_unread_rows(job.graph), [rows.NAME], portable=False),
    Place.LEFTOVERS,
    Stage("none", _find_decoder),
    Place.DECODER,
]


def _stages(passes: Passes) -> list[Stage]:
    parts = ([entry] if isinstance(entry, Stage) else passes.get(entry, ()) for entry in PIPELINE)
    return [stage for part in parts for stage in part]


def pass_names(passes: Passes) -> list[str]:
    """Those that `disable` accepts with a back end's passes, in the order that they first run."""
    return list(dict.fromkeys(name for stage in _stages(passes) for name in stage.names))


def run_pipeline(job: Job, passes: Passes) -> None:
    """Rewrite the model in place. `passes` are a back end's; a file has none."""
    if job.level not in LEVELS:
        raise InputError(
            f"optimize is {job.level!r}, but must be one of {', '.join(map(repr, LEVELS))}"
        )
    levels = LEVELS[: LEVELS.index(job.level) + 1]
    try:
        for stage in _stages(passes):
            is_disabled = len(stage.names) == 1 and stage.names[0] in job.disabled
            if stage.level in levels and stage.portable in (None, job.portable) and not is_disabled:
                stage.run(job)
    except Error:
        raise
    except MISFITS as error:
        raise ModelError(f"{PASS_FAILED} ({error!r}); {_REMEDY}") from error
