"""Cards that show why the model predicts what it does: columns, words and regions."""

from collections.abc import Iterator
from xml.etree.ElementTree import Element

import numpy as np

from netcli.encoders.numeric import rounded
from netcli.errors import counted
from netcli.graph import Array
from netcli.report.charts import Axis, Plot, legend, signed_bars
from netcli.report.data import Attribution, Effect, Regions, ReportData, Words
from netcli.report.markup import Content, card, data_url, label, table, tag

MAX_OPACITY = 0.65
OUTLIER_FRACTION, OUTLIER_RATIO = 0.02, 3  # at each end; by how much they may widen an axis


def effect_cards(run: ReportData) -> Iterator[Element]:
    for each in run.effects:
        subject: Content = label(each.target)
        if each.outcome is not None:
            subject = ["the probability of ", label(each.outcome)]
        rows = counted(len(each.amounts), f"{run.split} row")
        if each.values is None:
            body = signed_bars([(label(name), x, f"{x:+.3g}") for name, x in each.bars])
            note = ["Its mean contribution to ", subject, f", on {rows}."]
        else:
            body = _scatter(each, each.values)
            note = ["Its contribution to ", subject, f", for each of {rows}."]
        yield card(["Effect of ", label(each.column)], note, body)


def _scatter(effect: Effect, values: Array) -> Element:
    """A few outliers are left out, if they would squash the other rows."""
    is_shown = np.isfinite(values + effect.amounts)
    if is_shown.any():
        low, high = np.quantile(values[is_shown], [OUTLIER_FRACTION, 1 - OUTLIER_FRACTION])
        if np.ptp(values[is_shown]) > OUTLIER_RATIO * (high - low) > 0:
            is_shown &= (low <= values) & (values <= high)
    x, y = values[is_shown], effect.amounts[is_shown]
    plot = Plot(Axis.fit(x), Axis.fit(np.append(y, 0)))
    zero = plot.line(np.array([plot.x_axis.low, plot.x_axis.high]), np.zeros(2), "guide")
    return plot.render([zero, plot.dots(x, y, "faint")], "its value", "Contribution against value")


def attribution_cards(run: ReportData) -> Iterator[Element]:
    for words in run.words:
        yield from _word_cards(words, run.split)
    for regions in run.regions:
        pairs = zip(regions.images, regions.examples, strict=True)
        items = (tag("li", _overlay(regions, *pair), _outcome(pair[1])) for pair in pairs)
        note = f"Some {run.split} rows. Each region is compared with that of the mean image."
        gallery = tag("ul.gallery", items)
        yield card("Regions behind a prediction", note, _key(), gallery, style="wide")


def _word_cards(words: Words, split: str) -> Iterator[Element]:
    rows = (
        [label(side), tag("td.words", ([tag("mark.raises", label(x)), " "] for x in own))]
        for side, own in words.strongest.items()
    )
    note = f"Those that move the prediction most, in {counted(words.rows, f'{split} row')}."
    strongest = table(["prediction", "words"], rows, "settings")
    yield card(["Telling words of ", label(words.column)], note, strongest)
    items = (tag("li", _outcome(x), tag("p", _marked(x, words.joiner))) for x in words.examples)
    note = f"Some {split} rows, as the model reads them. Each is compared with an empty text."
    yield card("Words behind a prediction", note, _key(), tag("ul.texts", items))


def _marked(example: Attribution, joiner: str) -> Iterator[Content]:
    for token, (style, strength) in zip(example.tokens, _shades(example.amounts), strict=True):
        shown = token if token.isspace() else label(token)
        yield tag(f"mark.{style}", shown, style=f"--share:{strength:.0%}")
        yield joiner


def _overlay(regions: Regions, image: Array, example: Attribution) -> Element:
    height, width = regions.squares.shape
    marks = []
    for number, (style, strength) in enumerate(_shades(example.amounts)):
        down, across = np.nonzero(regions.squares == number)
        box = {
            "x": across[0],
            "y": down[0],
            "width": np.ptp(across) + 1,
            "height": np.ptp(down) + 1,
        }
        marks.append(tag(f"rect.{style}", **box, opacity=f"{strength:.2f}"))
    picture = tag("image", href=data_url(image), width=width, height=height)
    return tag(
        "svg", picture, marks, viewBox=f"0 0 {width} {height}", role="img", aria_label="The regions"
    )


def _shades(amounts: Array) -> list[tuple[str, float]]:
    strengths = np.nan_to_num(MAX_OPACITY * amounts / (np.abs(amounts).max() or 1))
    return [("raises" if x > 0 else "lowers", abs(x)) for x in strengths.tolist()]


def _outcome(example: Attribution) -> Element:
    if example.outcome is None:
        return tag("p.verdict", rounded(example.value))
    return tag("p.verdict", label(example.outcome), " ", tag("small", f"{example.value:.0%}"))


def _key() -> Element:
    return legend([("raises", "raises it"), ("lowers", "lowers it")])
