"""A profile as one HTML page, with no script and nothing to fetch."""

from __future__ import annotations

import html
from collections import defaultdict
from collections.abc import Sequence
from importlib import resources
from string import Template

from pyonnx.runtime.profile import Profile, StepProfile, format_shapes
from pyonnx.text import printable, quantity
from pyonnx.tools.roofline import Machine


def profile_page(title: str, profile: Profile, machine: Machine) -> str:
    by_operator: dict[str, list[StepProfile]] = defaultdict(list)
    for step in profile.steps:
        by_operator[step.op].append(step)
    groups = sorted(map(Profile, by_operator.values()), key=lambda group: -group.seconds)
    slowest = sorted(enumerate(profile.steps, 1), key=lambda entry: -entry[1].seconds)
    cells = _Cells(profile.seconds, machine)
    rates = machine.bytes_per_second
    template = resources.files(__package__).joinpath("page.html").read_text("utf-8")
    return Template(template).substitute(
        title=_text(title),
        milliseconds=f"{profile.seconds * 1e3:,.3f}",
        count=f"{len(profile.steps):,}",
        flops=quantity(sum(step.flops for step in profile.steps), "FLOP"),
        efficiency=f"{cells.efficiency(profile.steps):.0%}",
        threads=machine.threads,
        isa=machine.isa,
        peak=quantity(machine.flops_per_second, "FLOP/s"),
        bandwidths=", ".join(f"{quantity(rates[n], 'B/s')} within {n >> 20} MiB" for n in rates),
        operators="\n".join(cells.operator_row(group.steps) for group in groups),
        steps="\n".join(cells.step_row(*entry) for entry in slowest),
    )


class _Cells:
    def __init__(self, total_seconds: float, machine: Machine) -> None:
        self._total_seconds = total_seconds
        self._machine = machine

    def operator_row(self, steps: Sequence[StepProfile]) -> str:
        return f"<tr>{_words(steps[0].op)}{_figure(len(steps))}{self._figures(steps)}</tr>"

    def step_row(self, position: int, step: StepProfile) -> str:
        bound_by = self._machine.limit(step).bound_by
        details = "".join(map(_words, (bound_by, step.kernel, format_shapes(step), step.name)))
        return f"<tr>{_words(step.op)}{_figure(position)}{self._figures([step])}{details}</tr>"

    def efficiency(self, steps: Sequence[StepProfile]) -> float:
        least = sum(self._machine.limit(step).seconds for step in steps)
        return _ratio(least, sum(step.seconds for step in steps))

    def _figures(self, steps: Sequence[StepProfile]) -> str:
        seconds = sum(step.seconds for step in steps)
        amounts = sum(step.flops for step in steps), sum(step.traffic for step in steps)
        rates = (f"{_ratio(amount, seconds) / 1e9:.1f}" if amount else "" for amount in amounts)
        return (
            _figure(f"{seconds * 1e3:.3f}")
            + _bar(_ratio(seconds, self._total_seconds), "time")
            + "".join(map(_figure, rates))
            + (_bar(self.efficiency(steps), "limit") if any(amounts) else _figure(""))
        )


def _ratio(part: float, whole: float) -> float:
    return part / whole if whole > 0 else 0.0


def _text(text: object) -> str:
    return html.escape(printable(text))


def _words(text: str) -> str:
    return f"<td>{_text(text)}</td>"


def _figure(figure: object) -> str:
    return f'<td class="figure">{figure}</td>'


def _bar(share: float, kind: str) -> str:
    return f'<td class="figure bar {kind}" style="--share: {min(share, 1):.1%}">{share:.1%}</td>'
