"""Draw a run's loss curve in ASCII, so that any terminal or log can show it."""

from collections.abc import Sequence

import numpy as np

from netcli.checkpoints.run_folder import Row
from netcli.errors import counted, figure
from netcli.graph import Array

WIDTH, HEIGHT = 56, 8
MARKERS = {"train": ".", "validation": "*"}
LOG_SCALE_RATIO = 30  # above this max/min ratio, a linear scale would hide the last epochs


def loss_curve(history: Sequence[Row], unit: str = "epoch") -> str:
    """Return the chart, or an empty string if there are too few finite losses to draw a line."""
    epochs = np.array([row["epoch"] for row in history])
    losses = {
        split: np.array([row[f"{split}_loss"] for row in history])
        for split in MARKERS
        if history and f"{split}_loss" in history[0]
    }
    lines = {split: _resample(epochs, values) for split, values in losses.items()}
    finite = np.array([x for line in lines.values() for x in line if np.isfinite(x)])
    if not finite.size:
        return ""
    low, high = finite.min(), finite.max()
    is_logarithmic = 0 < low < high / LOG_SCALE_RATIO
    scale = np.log if is_logarithmic else np.asarray
    grid = np.full((HEIGHT, WIDTH), " ")
    for split, line in lines.items():
        columns = np.flatnonzero(np.isfinite(line))
        row_indices = np.interp(scale(line[columns]), scale([low, high]), [HEIGHT - 1, 0])
        grid[np.rint(row_indices).astype(int), columns] = MARKERS[split]

    legend = [f"{MARKERS[split]} {split}" for split in lines] + ["(log scale)"] * int(
        is_logarithmic
    )
    if non_finite := sum(int((~np.isfinite(values)).sum()) for values in losses.values()):
        legend.append(f"({counted(non_finite, 'value')} not finite)")
    labels = ["loss", figure(high), *[""] * (HEIGHT - 2), figure(low), unit]
    first, last = f"{epochs[0]:,.0f}", f"{epochs[-1]:,.0f}"
    rows = [" " + "   ".join(legend), *("|" + "".join(row) for row in grid)]
    rows.append(f" {first}{last:>{WIDTH - len(first)}}")
    margin = max(map(len, labels))
    return "\n".join(f"{x:>{margin}} {row}".rstrip() for x, row in zip(labels, rows, strict=True))


def _resample(epochs: Array, values: Array) -> Array:
    """Interpolate one value per chart column, with NaN outside the span of the finite values."""
    if (is_finite := np.isfinite(values)).sum() < 2:
        return np.full(WIDTH, np.nan)
    columns = np.linspace(epochs[0], epochs[-1], WIDTH)
    return np.asarray(np.interp(columns, epochs[is_finite], values[is_finite], np.nan, np.nan))
