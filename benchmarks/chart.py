"""Draw the yardsticks' step times, as saved by `python -m benchmarks --json`, as a bar chart."""

import json
from pathlib import Path
from typing import Any

import click
import matplotlib as mpl
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from benchmarks.contenders import JAX, NETCLI, PYTORCH, TORCH_COMPILE
from benchmarks.suites import YARDSTICKS

# The background is transparent, so every colour is a mid-tone that shows on white and on black.
INK = "#7a828e"
COLOURS = {
    NETCLI.name: "#2f81f7",
    PYTORCH.name: "#d9603b",
    TORCH_COMPILE.name: "#c9992e",
    JAX.name: "#4c9f7f",
}
BAR_WIDTH = 0.2  # as a fraction of the distance between two models
STYLE = {
    "font.size": 11,
    "svg.hashsalt": "netcli",  # so that the same figures give the same file
    **dict.fromkeys(["text.color", "xtick.color", "axes.edgecolor"], INK),
}

Speeds = dict[str, float | None]  # by contender; None for one that failed


def relative_speeds(figures: dict[str, Any]) -> Speeds:
    """Return each contender's speed as a multiple of the fastest peer's."""
    peers = [each["median"] for name, each in figures.items() if each and name != NETCLI.name]
    if not peers:
        raise click.ClickException("every yardstick needs the time of at least one peer")
    return {name: each and min(peers) / each["median"] for name, each in figures.items()}


def draw(models: dict[str, Speeds]) -> Figure:
    figure = Figure(figsize=(9, 3.8), layout="constrained")
    axes = figure.add_subplot()
    names = list(next(iter(models.values())))
    for index, name in enumerate(names):
        offset = (index - (len(names) - 1) / 2) * BAR_WIDTH
        _draw_bars(axes, name, [speeds[name] for speeds in models.values()], offset)
    axes.set_xticks(range(len(models)), list(models), fontsize=12)
    axes.set_yticks([])  # every bar has its figure
    axes.tick_params(length=0, pad=6)
    axes.margins(x=0.02, y=0.1)
    axes.spines[["left", "top", "right"]].set_visible(False)
    axes.set_title("Speed of a training step, relative to the fastest peer", loc="left")
    figure.legend(loc="outside lower center", ncols=len(names), frameon=False, handlelength=1)
    return figure


def _draw_bars(axes: Axes, name: str, speeds: list[float | None], offset: float) -> None:
    places = [place + offset for place in range(len(speeds))]
    heights = [speed or 0 for speed in speeds]
    bars = axes.bar(places, heights, 0.9 * BAR_WIDTH, color=COLOURS[name], label=name)
    labels = [f"{speed:.1f}" if speed else "n/a" for speed in speeds]
    emphasis = {"color": COLOURS[name], "fontweight": "bold", "fontsize": 12}
    axes.bar_label(bars, labels, padding=2, **emphasis if name == NETCLI.name else {"fontsize": 9})


@click.command(help=__doc__)
@click.argument("results", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.argument("output", type=click.Path(dir_okay=False, path_type=Path))
def main(results: Path, output: Path) -> None:
    measured = json.loads(results.read_text()).get("steps", {}).get("models", {})
    names = [workload.name for workload in YARDSTICKS if workload.name in measured]
    if not names:
        raise click.ClickException(f"{results} holds no step time of a yardstick")
    with mpl.rc_context(STYLE):
        figure = draw({name: relative_speeds(measured[name]["figures"]) for name in names})
        figure.savefig(output, transparent=True, metadata={"Date": None})


if __name__ == "__main__":
    main()
