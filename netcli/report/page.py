"""Render the report page. Each section holds one run's cards, or several runs' side by side."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from importlib.resources import files
from itertools import zip_longest
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, tostring

import numpy as np

from netcli import __version__
from netcli.checkpoints.members import describe_ensemble, member_table
from netcli.documents.document import as_yaml
from netcli.errors import counted, figure
from netcli.report.charts import bars
from netcli.report.curves import curve_cards
from netcli.report.data import ReportData, shared_folds
from netcli.report.decision_cards import decision_cards
from netcli.report.differences import differences
from netcli.report.error_cards import error_cards, worst_row_cards
from netcli.report.explanation_cards import attribution_cards, effect_cards
from netcli.report.forecast_cards import forecast_cards
from netcli.report.layer_diagram import MAX_COLUMN_ROWS, layer_diagram
from netcli.report.markup import Content, card, colour, label, table, tag
from netcli.report.score_cards import run_name, score_cards
from netcli.system.atomic import read_prefix

TITLE_SUFFIX = ": netcli report"
CONTENT_SECURITY_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
MAX_BARS = 20  # the rest are in a collapsed section

Cards = Callable[[ReportData], Iterable[Element]]


@np.errstate(all="ignore")
def page(runs: Sequence[ReportData]) -> str:
    """Return the report as a self-contained HTML document."""
    title = runs[0].name if len(runs) == 1 else f"{len(runs)} runs compared"
    if folds := shared_folds(runs):
        title = f"{folds}, {len(runs)} folds"
        runs = [replace(run, name=Path(run.name).name) for run in runs]
    sections = {
        "Differences": list(_difference_cards(runs)),
        "Scores": list(score_cards(runs)),
        "Forecasts": _side_by_side(runs, forecast_cards),
        "Curves": list(curve_cards(runs)),
        "Errors": _side_by_side(runs, error_cards),
        "Decisions": _side_by_side(runs, decision_cards),
        "Mistakes": _side_by_side(runs, worst_row_cards),
        "Importance": _side_by_side(runs, _importance_cards),
        "Explanations": _side_by_side(runs, effect_cards, attribution_cards),
        "Model": _side_by_side(runs, _member_cards, _model_cards, _time_cards),
        "Config": _side_by_side(runs, _config_cards),
    }
    shown = {name: cards for name, cards in sections.items() if cards}
    head = tag(
        "head",
        tag("meta", charset="utf-8"),
        tag("meta", name="viewport", content="width=device-width, initial-scale=1"),
        tag("meta", http_equiv="Content-Security-Policy", content=CONTENT_SECURITY_POLICY),
        tag("link", rel="icon", href="data:,"),
        tag("title", title + TITLE_SUFFIX),
        tag("style", files(__package__).joinpath("style.css").read_text("utf-8")),
    )
    header = tag(
        "header",
        tag("small", f"netcli {__version__} report"),
        tag("h1", label(title)),
        tag("ul.runs", (_run_summary(runs, run) for run in runs)),
        tag("nav", (tag("a", name, href=f"#{name.lower()}") for name in shown)),
    )
    main = (
        tag("section", tag("h2", name), tag("div.cards", cards), id=name.lower())
        for name, cards in shown.items()
    )
    body = tag("body", header, tag("main", main))
    return "<!doctype html>\n" + tostring(
        tag("html", head, body, lang="en"), "unicode", method="html"
    )


def is_report(path: Path) -> bool:
    """Return whether `path` is a page that `page` produced."""
    return f"{TITLE_SUFFIX}</title>".encode() in read_prefix(path)


def _run_summary(runs: Sequence[ReportData], run: ReportData) -> Element:
    when = f"epoch {run.epoch:,}" if run.epoch else f"step {run.step:,}"
    when += f" of {run.history[-1]['epoch']:,.0f}" if run.history and run.epoch else ""
    dot = ", the dot on each curve" if run.history and len(runs) == 1 else ""
    summary = f"{counted(run.outline.parameters, 'parameter')}, as they were at {when}{dot}."
    if run.members:
        summary = f"{describe_ensemble(run.members).capitalize()}."
    name = (run_name(runs, run), " ") if len(runs) > 1 else None
    return tag("li", name, tag("span.facts", summary), (tag("p.note", note) for note in run.notes))


def _side_by_side(runs: Sequence[ReportData], *builders: Cards) -> list[Element]:
    """Group the runs' cards by kind, labelled with the runs' names. Show identical cards once."""
    if len(runs) == 1:
        return [element for builder in builders for element in builder(runs[0])]
    rows = []
    for builder in builders:
        for same_kind in zip_longest(*map(builder, runs)):
            distinct: dict[bytes, tuple[Element, list[int]]] = {}
            for index, element in enumerate(same_kind):
                if element is not None:
                    distinct.setdefault(tostring(element), (element, []))[1].append(index)
            cards = (
                _add_run_names(element, runs, run_indices)
                for element, run_indices in distinct.values()
            )
            rows.append(tag("div.alike", cards))
    return rows


def _add_run_names(element: Element, runs: Sequence[ReportData], run_indices: list[int]) -> Element:
    element[0].insert(0, tag("div.owners", (run_name(runs, runs[index]) for index in run_indices)))
    element.set("class", f"{element.get('class')} {colour(run_indices[0])}")
    return element


def _difference_cards(runs: Sequence[ReportData]) -> Iterator[Element]:
    def shown(value: Any) -> Content:
        if value is None:
            return tag("small", "not set")
        return tag("code", as_yaml([value], is_flow=True).strip()[1:-1])

    if len(runs) > 1:
        result = differences([run.config for run in runs])
        rows = [[tag("code", key), *map(shown, values)] for key, values in result]
        headings: list[Content] = ["", *(run_name(runs, run) for run in runs)]
        body = table(headings, rows, "settings") if rows else tag("p", "There are none.")
        yield card("Between the configs", "", body, style="wide")


def _ranked_bars(entries: Iterable[tuple[str, float, str, str]]) -> Content:
    """Return a bar chart of `(name, amount, formatted amount, detail)` entries."""
    rows = [(label(n), x, (text, tag("small", detail))) for n, x, text, detail in entries]
    if len(rows) <= MAX_BARS:
        return bars(rows)
    all_bars = tag("details", tag("summary", f"All {len(rows):,}"), bars(rows))
    return [bars(rows[:MAX_BARS]), all_bars]


def _importance_cards(run: ReportData) -> Iterator[Element]:
    if result := run.importance:
        number_format = (
            "z,.3f" if any(increase > 0.05 for increase, _ in result.increases.values()) else "z.5f"
        )
        rows = (
            (
                name,
                increase,
                format(increase, number_format),
                f"\N{PLUS-MINUS SIGN} {spread:{number_format}}",
            )
            for name, (increase, spread) in result.increases.items()
        )
        note = (
            f"How far the loss rises from {figure(result.loss)} when a column is shuffled among "
            f"{counted(result.rows, f'{run.split} row')}: the mean and standard deviation of "
            f"{result.repeats} shuffles. Correlated columns mask each other's importance."
        )
        if result.columns > len(result.increases):
            note += f" These are the columns that mattered most when all {result.columns:,} were "
            note += "shuffled in groups."
        yield card("Permutation importance", note, _ranked_bars(rows))


def _member_cards(run: ReportData) -> Iterator[Element]:
    if run.members:
        headings, *rows = member_table(run.members, run.config["train"]["monitor"])
        note = "Each was scored alone, on rows that it had not learned, and weighted on those."
        yield card("Members", note, table(headings, rows), style="wide")


def _model_cards(run: ReportData) -> Iterator[Element]:
    note = "From the top down, each with its output's shape and its parameters."
    style = "wide" if len(run.outline.layers) > MAX_COLUMN_ROWS else ""
    title = next((f"Layers of {each.name}" for each in run.members if each.weight), "Layers")
    yield card(title, note, layer_diagram(run.outline), style=style)


def _time_cards(run: ReportData) -> Iterator[Element]:
    if timing := run.timing:
        slowest = sorted(timing.layers, key=lambda layer: -layer.seconds)
        rows = (
            (x.layer, x.seconds, f"{1000 * x.seconds:,.3f} ms", f"{x.seconds / timing.step:.0%}")
            for x in slowest
        )
        note = (
            f"A step on batches of {counted(timing.batch_size, 'training row')} took "
            f"{1000 * timing.step:,.3f} ms when this page was made ({timing.device}, "
            f"{counted(timing.threads, 'thread')}). Fused layers count towards a neighbour."
        )
        yield card("Time by layer", note, _ranked_bars(rows))


def _config_cards(run: ReportData) -> Iterator[Element]:
    def without_empty(section: dict[str, Any]) -> dict[str, Any]:
        return {key: value for key, value in section.items() if value not in (None, [], {})}

    config = without_empty(
        run.config | {key: without_empty(run.config[key]) for key in ("data", "train")}
    )
    parts = (
        as_yaml({key: value}, None if isinstance(value, dict | list) else False)
        for key, value in config.items()
    )
    blocks = (tag("div", (tag("code", line) for line in part.splitlines())) for part in parts)
    note = "Defaults are filled in, and empty keys are omitted."
    yield card("", note, tag("div.config", blocks))
