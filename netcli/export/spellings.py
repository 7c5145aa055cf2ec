"""ONNX matches strings exactly, so each spelling that `predict` accepts is listed."""

import itertools
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from netcli.datasets.column import Column, canonical
from netcli.datasets.columns import categories
from netcli.datasets.columns.booleans import TRUTHS
from netcli.datasets.encoding import CategoryColumn, CategoryInput, ColumnsInput, Encoding
from netcli.datasets.numeric import GAP_MARKERS
from netcli.datasets.reading.labels import relabelled
from netcli.datasets.series import gaps_of


def spellings(texts: Iterable[str]) -> list[str]:
    """Each text, a whole number with and without `.0`, and a truth or a gap in every case."""
    found = []
    for text in map(str.strip, texts):
        found += [text, plain := canonical(text)]
        if plain.lstrip("-").isdigit():
            found.append(f"{plain}.0")
        if text.lower() in TRUTHS or text.lower() in GAP_MARKERS:
            found += map("".join, itertools.product(*zip(text.lower(), text.upper(), strict=True)))
    return list(dict.fromkeys(found))


def gaps(missing: Sequence[str]) -> list[str]:
    """What stands for a missing boolean or date."""
    written = _column(candidates := spellings(["", *sorted(GAP_MARKERS), *missing]), missing, {})
    pairs = zip(candidates, written.missing, strict=True)
    return [text for text, is_marked in pairs if is_marked or text.lower() in GAP_MARKERS]


def category_indices(
    fitted: CategoryColumn, missing: Sequence[str], labels: Mapping[str, str]
) -> dict[str, int]:
    """The encoder itself says what each spelling means; -1 is unseen."""
    texts = spellings(["", *fitted.categories, *missing, *labels])
    found = categories.indices(_column(texts, missing, labels), fitted)
    return dict(zip(texts, found.tolist(), strict=True))


def seen_categories(encoding: Encoding) -> dict[str, list[str]]:
    """For each column of categories, the spellings of those that training saw."""
    inputs = encoding.inputs.values()
    columns = [x for each in inputs if isinstance(each, ColumnsInput) for x in each.columns]
    columns += [each.column for each in inputs if isinstance(each, CategoryInput)]
    return {
        x.name: [text for text, at in category_indices(x, encoding.missing, {}).items() if at >= 0]
        for x in columns
        if isinstance(x, CategoryColumn)
    }


def category_gaps(
    fitted: CategoryColumn, missing: Sequence[str], labels: Mapping[str, str]
) -> list[str]:
    """The cells that a series fills from the row before."""
    texts = [*fitted.categories, *spellings(["", *missing]), *labels]
    return list(itertools.compress(texts, gaps_of(_column(texts, missing, labels))))


def _column(texts: list[str], missing: Sequence[str], labels: Mapping[str, str]) -> Column:
    column = Column.of_texts("", "", np.zeros(len(texts), np.int64), texts)
    return relabelled(column, labels).without(missing)
