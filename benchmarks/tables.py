"""Markdown tables that also line up in a terminal."""

from collections.abc import Mapping, Sequence

from benchmarks.rounds import Samples


def table(rows: Sequence[Mapping[str, str]]) -> str:
    """Format rows as a table. Their keys are the headings, and a row may omit some."""
    names = dict.fromkeys(name for row in rows for name in row)
    widths = {name: max(len(name), *(len(row.get(name, "")) for row in rows)) for name in names}
    headings = {name: name for name in widths}
    rule = {name: "-" * width for name, width in widths.items()}
    return "\n".join(
        "| " + " | ".join(row.get(name, "").ljust(width) for name, width in widths.items()) + " |"
        for row in [headings, rule, *rows]
    )


def figure(value: float) -> str:
    """Format a value with three significant digits, and no exponent if it is large."""
    return f"{value:.0f}" if value >= 99.95 else f"{value:#.3g}"


def with_spread(samples: Samples | None) -> str:
    return f"{figure(samples.median)} ({samples.spread:.0%})" if samples else "failed"


def times(ratio: float | None) -> str:
    return "" if ratio is None else f"{ratio:.2f}"
