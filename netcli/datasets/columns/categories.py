"""Categories: one-hot, or indices that the model embeds."""

import numpy as np

from netcli.datasets.column import Column, canonical, in_order, quoted
from netcli.datasets.columns.booleans import in_trained_case
from netcli.datasets.encoding import CategoryColumn
from netcli.errors import Place, input_error, listed
from netcli.spec.columns import MAX_INDICES, CategoryOptions

MAX_ONE_HOT = 1_000
DEFAULT_UNITS = 16


def fit(column: Column, training: np.ndarray, options: CategoryOptions) -> CategoryColumn:
    texts, codes = column.take(training).coded()
    if len(texts) > MAX_INDICES:
        raise input_error(
            f"{quoted(column.name)} has {len(texts):,} different values, such as "
            f"{quoted(texts[-1])}; a column may have at most {MAX_INDICES:,} categories",
            Place(column.file),
            help="if it holds ids, list it under `id`",
        )
    if (most := options.most_one_hot) is None:
        most = 0 if options.embedding else MAX_ONE_HOT
    return CategoryColumn(
        name=column.name,
        missing_share=float((codes == texts.index("")).mean()) if "" in texts else 0.0,
        categories=in_order(texts),
        units=(options.embedding or DEFAULT_UNITS) if len(texts) > most else 0,
    )


def encode(column: Column, fitted: CategoryColumn, into: np.ndarray) -> None:
    found = indices(column, fitted)
    if fitted.units:
        into[:, 0] = found + 1
    else:
        seen = np.flatnonzero(found >= 0)
        into[seen, found[seen]] = 1


def indices(column: Column, fitted: CategoryColumn) -> np.ndarray:
    """Each cell's place among the categories, or -1 for one that training never saw."""
    texts, codes = column.coded()
    known = {category: index for index, category in enumerate(fitted.categories)}
    if any(text not in known for text in texts):  # another program may write `7` as `7.0`
        texts = in_trained_case(texts, fitted.categories)
        known = {canonical(category): index for category, index in known.items()} | known
        texts = [text if text in known else canonical(text) for text in texts]
    return np.asarray(np.array([known.get(text, -1) for text in texts], dtype=np.int32)[codes])


def describe(fitted: CategoryColumn, is_lone: bool = False) -> str:
    how = f"embedded in {fitted.units} units" if fitted.units else "one-hot"
    names = (quoted(category, most=20) if category else "missing" for category in fitted.categories)
    return f"{'one-hot or embedded' if is_lone else how}: {listed(names, most=4)}"
