"""Markdown tables that also line up in a terminal."""

from collections.abc import Mapping, Sequence

from benchmarks.rounds import Timing


def table(rows: Sequence[Mapping[str, str]]) -> str:
    """The rows' keys are the headings."""
    widths = {name: max(len(name), *(len(row[name]) for row in rows)) for name in rows[0]}
    headings = {name: name for name in widths}
    rule = {name: "-" * width for name, width in widths.items()}
    return "\n".join(
        "| " + " | ".join(row[name].ljust(width) for name, width in widths.items()) + " |"
        for row in [headings, rule, *rows]
    )


def figure(value: float) -> str:
    """Three significant digits, and never an exponent for a large value."""
    return f"{value:.0f}" if value >= 99.95 else f"{value:#.3g}"


def with_spread(timing: Timing) -> str:
    return f"{figure(timing.median)} ({timing.spread:.0%})"
