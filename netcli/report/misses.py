"""Where one run's predictions go wrong: confusions, residuals and the worst rows."""

import base64
import io
from collections.abc import Iterator
from xml.etree.ElementTree import Element

import numpy as np

from netcli.errors import counted, figure
from netcli.evaluation.scoring import Breakdown
from netcli.graph import Array
from netcli.report.charts import Axis, Plot, bars
from netcli.report.findings import Findings, Mistake, Mistakes, Residuals
from netcli.report.markup import Content, card, label, table, tag

MAX_IN_MATRIX = 20  # classes; beyond that, the commonest confusions are listed
MAX_LISTED = 20
MAX_DOTS = 1000
LARGEST_PICTURE = 192  # pixels


def error_cards(run: Findings) -> Iterator[Element]:
    for each in run.scores[run.split].breakdowns if run.split else ():
        if each.target.kind == "classes" and each.confusion_matrix:
            yield _confusions(each, run.split)
        yield _by_class(each, run.split)
    for residuals in run.residuals:
        yield from _residual_cards(residuals, run.split)


def _title(subject: str, preposition: str, target: str) -> Content:
    """A folder's target is named `class`, and "Each class of class" says nothing more."""
    is_generic = target in ("class", "label", "token")
    return subject if is_generic else [f"{subject} {preposition} ", label(target)]


def _confusions(breakdown: Breakdown, split: str) -> Element:
    names, counts = breakdown.target.classes, np.array(breakdown.confusion_matrix)
    target = breakdown.target.name
    if len(names) > MAX_IN_MATRIX:
        np.fill_diagonal(counts, 0)
        order = np.argsort(-counts, axis=None, kind="stable")[:MAX_LISTED]
        rows = [
            ((label(names[i]), " \N{RIGHTWARDS ARROW} ", label(names[j])), count, f"{count:,}")
            for i, j in zip(*np.unravel_index(order, counts.shape), strict=True)
            if (count := counts[i, j])
        ]
        note = f"On the {split} rows: the actual class, then the predicted one."
        return card(_title("Commonest confusions", "of", target), note, bars(rows))
    shares = counts / np.maximum(counts.sum(1, keepdims=True), 1)
    cells = (
        [label(name), *(_cell(counts[i, j], shares[i, j], i == j) for j in range(len(names)))]
        for i, name in enumerate(names)
    )
    is_crowded = len(names) * max(map(len, names)) > 36
    matrix = table(["", *map(label, names)], cells, "matrix.upright" if is_crowded else "matrix")
    note = (
        f"On the {split} rows: actual classes down, predicted across, shaded by share of the row."
    )
    matrix.set("style", f"--classes:{len(names)}")
    style = "wide" if len(names) > 12 else ""
    return card(_title("Confusion matrix", "of", target), note, matrix, style=style)


def _cell(count: int, share: float, is_right: bool) -> Element:
    style = "none" if not count else "right" if is_right else "wrong"
    return tag(f"td.{style}", f"{count:,}", style=f"--share:{share**0.5:.0%}", title=f"{share:.1%}")


def _by_class(breakdown: Breakdown, split: str) -> Element:
    classes, note = list(breakdown.by_class.items()), f"On the {split} rows."
    if len(classes) > MAX_LISTED:
        note = f"On the {split} rows: the {MAX_LISTED} commonest of {len(classes):,}."
        classes = sorted(classes, key=lambda pair: -pair[1]["rows"])[:MAX_LISTED]
    rates, headings = ("precision", "recall", "f1"), ["rows"]
    counts = {name: [own["rows"]] for name, own in classes}
    if breakdown.target.kind == "labels" and breakdown.confusion_matrix:
        headings += ["missed", "false alarms"]
        matrices = dict(zip(breakdown.target.classes, breakdown.confusion_matrix, strict=True))
        counts = {n: [*x, matrices[n][1][0], matrices[n][0][1]] for n, x in counts.items()}
    rows: Iterator[list[Content]] = (
        [label(name), *(figure(own[rate]) for rate in rates), *(f"{n:,}" for n in counts[name])]
        for name, own in classes
    )
    noun = "label" if breakdown.target.kind == "labels" else "class"
    title = _title(f"Each {noun}", "of", breakdown.target.name)
    return card(title, note, table(["", *rates, *headings], rows))


def _residual_cards(found: Residuals, split: str) -> Iterator[Element]:
    name, errors = label(found.target), found.predicted - found.actual
    note = f"On {counted(found.rows, f'{split} row')}."
    if not (is_finite := np.isfinite(errors)).all():
        note += f" Left out: {counted(int((~is_finite).sum()), 'prediction')} not finite."
    shown = slice(None, None, -(-len(errors) // MAX_DOTS))
    axis = Axis.over(np.concatenate([found.actual[shown], found.predicted[shown]]))
    plot, ends = Plot(axis, axis), np.array([axis.low, axis.high])
    marks = [
        plot.line(ends, ends, "guide"),
        plot.dots(found.actual[shown], found.predicted[shown], "faint"),
    ]
    chart = plot.drawn(marks, "actual", "Predicted against actual values")
    yield card(["Predicted ", name], f"{note} A perfect model keeps to the line.", chart)

    errors, axis = errors[is_finite], Axis.over(np.append(errors, 0))
    bins = int(np.clip(np.sqrt(errors.size) * 1.5, 8, 40))
    counts, edges = np.histogram(errors, bins, (axis.low, axis.high))
    plot = Plot(axis, Axis.over(np.append(counts, 0), is_whole=True))
    marks = [
        plot.columns(edges, counts),
        plot.line(np.zeros(2), np.array([0, plot.up.high]), "guide"),
    ]
    chart = plot.drawn(marks, "predicted \N{MINUS SIGN} actual", "A histogram of the residuals")
    bias = f" Their mean is {figure(errors.mean())}." if errors.size else ""
    yield card(["Residuals of ", name], note + bias, chart)


def mistake_cards(run: Findings) -> Iterator[Element]:
    for each in run.mistakes:
        title = _title("Mistakes", "in", each.target) if each.target else "Highest losses"
        source: Content = [" of ", label(each.file)] if each.file else None
        note = [f"Among the {run.split} rows", source, f": {each.ranking}."]
        body = _mistakes(each) if each.worst else tag("p", f"Every {run.split} row is right.")
        yield card(title, note, body, style="wide")


def _mistakes(found: Mistakes) -> Element:
    first = found.worst[0]
    if first.picture is not None:
        return tag("ul.gallery", map(_exhibit, found.worst))
    rows = (
        [
            *map(label, each.identity.values()),
            *(tag("td.verdict", label(x)) for x in each.verdict.values()),
            *map(label, each.values.values()),
        ]
        for each in found.worst
    )
    return table(list(map(label, [*first.identity, *first.verdict, *first.values])), rows, "cells")


def _exhibit(mistake: Mistake) -> Element:
    assert mistake.picture is not None
    facts = [*mistake.verdict.items(), *mistake.identity.items(), *mistake.values.items()]
    return tag(
        "li",
        tag("img", src=_as_address(mistake.picture), alt="The row's image"),
        (tag("p", tag("small", label(name)), " ", label(value)) for name, value in facts),
    )


def _as_address(pixels: Array) -> str:
    from PIL import Image

    image = Image.fromarray(pixels[..., 0] if pixels.shape[-1] == 1 else pixels)
    image.thumbnail((LARGEST_PICTURE, LARGEST_PICTURE))
    image.save(file := io.BytesIO(), "PNG")
    return "data:image/png;base64," + base64.b64encode(file.getvalue()).decode()
