"""The settings that every benchmark takes, and the report that it returns."""

import statistics
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import click

from benchmarks import machine
from benchmarks.contenders import NETCLI, Contender, Peer
from benchmarks.processes import Launcher
from benchmarks.rounds import Samples
from benchmarks.tables import figure, table, times, with_spread
from benchmarks.workloads import Workload


@dataclass(frozen=True)
class Plan:
    workloads: Sequence[Workload]
    peers: Sequence[Peer]
    launcher: Launcher
    rounds: int

    def contenders(self, *wanted: Peer) -> list[Contender]:
        """Return netcli and the `wanted` peers that the user selected."""
        peers = [peer for peer in wanted if peer in self.peers]
        for peer in peers:
            if not machine.version(peer.package):
                raise click.ClickException(
                    f"{peer.package} is not installed; run `pip install -e '.[peers]'`, "
                    "or choose others with --peers"
                )
        return [NETCLI, *peers]


@dataclass(frozen=True)
class Row:
    """One model's results: the samples for each column, and a summary ratio."""

    model: str
    samples: Mapping[str, Samples | None]
    ratio: float | None
    details: Mapping[str, Any] = field(default_factory=dict)
    """Extra fields that are saved as JSON but not printed."""

    def as_json(self) -> dict[str, Any]:
        figures = {
            heading: samples and {"median": samples.median, "rounds": samples.values}
            for heading, samples in self.samples.items()
        }
        return {"figures": figures, "ratio": self.ratio, **self.details}


@dataclass(frozen=True)
class Report:
    key: str
    title: str
    ratio_heading: str
    rows: Sequence[Row]

    @property
    def geometric_mean(self) -> float | None:
        """The geometric mean of the ratios, or None if any is missing, which could bias it."""
        ratios = [row.ratio for row in self.rows if row.ratio]
        return statistics.geometric_mean(ratios) if len(ratios) == len(self.rows) else None

    def as_markdown(self) -> str:
        lines = [
            {"model": row.model}
            | {heading: with_spread(samples) for heading, samples in row.samples.items()}
            | {self.ratio_heading: times(row.ratio)}
            for row in self.rows
        ]
        if len(lines) > 1 and self.geometric_mean:
            lines.append(
                {"model": "geometric mean", self.ratio_heading: times(self.geometric_mean)}
            )
        return f"## {self.title}\n\n{table(lines)}"

    def as_json(self) -> dict[str, Any]:
        return {
            "title": self.title,
            "ratio": self.ratio_heading,
            "geometric_mean": self.geometric_mean,
            "models": {row.model: row.as_json() for row in self.rows},
        }


def by_name(results: Mapping[Contender, Samples | None]) -> dict[str, Samples | None]:
    return {contender.name: samples for contender, samples in results.items()}


def logged(workload: Workload, label: str, value: float, unit: str) -> float:
    """Print a value as soon as it is measured, since the table may take minutes, and return it."""
    click.echo(f"{workload.name}: {label}, {figure(value)} {unit}", err=True)
    return value
