"""Everything about older checkpoint formats. No other module knows that they existed.

| format | differs from the next in |
| --- | --- |
| 1 | one input and one target; a table's digest is of its text |
| 2 | nothing that needs converting: format 3 only added fields |
| 3 | held-out digests are of one-hot rows; top-k has five spellings; `%f` counts nanoseconds |
| 4 | it is never calibrated, and lacks `train.calibrate` |
| 5 | nothing that needs converting: format 6 only added fields and arrays |
"""

import hashlib
import re
from contextlib import suppress
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np

from netcli.data import Preprocessor, Split
from netcli.data.fingerprint import COLUMNS_PREFIX, digest
from netcli.data.layout import MAIN_INPUT, Layout
from netcli.data.loading import split_digest
from netcli.data.sources.config_selector import ConfigSelector
from netcli.data.sources.tables import open_source
from netcli.encoders import CategoryInput, ColumnsInput
from netcli.encoders.date_formats import FIRST_YEAR, with_century
from netcli.encoders.encoder import OneHot
from netcli.errors import InputError, nowhere
from netcli.readers.text import WESTERN
from netcli.spec.data import DataSpec
from netcli.spec.sources import FileSource

Json = dict[str, Any]

_MAX_ONE_HOT = 1_000  # the most categories that format 1 could have
_BLOCK_ROWS = 2048


def migrate(header: Json) -> None:
    """Convert a checkpoint's JSON to the present format. Validation reports any damage."""
    with suppress(KeyError, TypeError, ValueError, AttributeError):
        if header["format_version"] == 1:
            header["encoders"] = _encoders_of_format_1(header["encoders"])
        if header["format_version"] <= 3:
            for target in header["encoders"]["targets"]:
                if target["kind"] == "classes" and "positive" not in target:
                    last_first = target["frequencies"][::-1]
                    target["positive"] = len(last_first) - 1 - int(np.argmin(last_first))
            _keep_nanoseconds(header["encoders"])
            _keep_century(header["encoders"].get("layout") or {})
            if layout := header["encoders"].get("layout"):
                layout.setdefault("encoding", WESTERN)  # the only code page that was read
            migrate_spec(header["spec"])
        if header["format_version"] <= 4:
            header["spec"]["train"].setdefault("calibrate", False)


def migrate_spec(spec: Json) -> None:
    """Convert a config as a run or a sweep of format 3 or older recorded it."""
    with suppress(KeyError, TypeError, AttributeError):
        train = spec["train"]
        for key in train.keys() & {"metrics", "monitor"}:
            is_list = isinstance(train[key], list)
            train[key] = [*map(metric_name, train[key])] if is_list else metric_name(train[key])


def metric_name(name: str) -> str:
    """Return the present spelling of a metric, which may have a prefix, as in `metrics.csv`."""
    return re.sub(r"(top_[0-9]+)_accuracy$", r"\1", re.sub(r"top_k$", "top_5", name))


def is_same_source(stored: str, present: str, data: DataSpec) -> bool:
    """Whether a stored digest is that of the training source, whose `present` one is given."""
    if stored == present or stored.startswith(COLUMNS_PREFIX):
        return stored == present
    return present.startswith(COLUMNS_PREFIX) and stored == _digest_text(data)


def is_same_split(stored: str, split: Split, preprocessor: Preprocessor) -> bool:
    """Whether a stored digest is that of a held-out split."""
    if stored == split_digest(split):
        return True
    # Format 3 was written with windows' positions of either width.
    widths = (np.int32, np.int64) if preprocessor.window else (np.int32,)
    forms = (replace(split, positions=split.positions.astype(width)) for width in widths)
    return any(stored == _digest_one_hot(form, preprocessor) for form in forms)


def _keep_nanoseconds(encoders: Json) -> None:
    """In a date's format, `%f` was a count of nanoseconds. That is now `%N`."""

    def respell(owner: Json, key: str) -> None:
        if owner.get(key):
            owner[key] = re.sub("%.", lambda x: "%N" if x[0] == "%f" else x[0], owner[key])

    respell(encoders.get("layout") or {}, "time_format")
    for fitted in encoders["inputs"].values():
        for column in fitted.get("columns", ()):
            respell(column, "format")


def _keep_century(layout: Json) -> None:
    """The two-digit years of a `time` column were from 1970. They are now inferred."""
    if format := layout.get("time_format"):
        layout["time_format"] = with_century(format, FIRST_YEAR)


def _encoders_of_format_1(stored: Json) -> Json:
    target, layout = stored["target"], stored["layout"]
    match inputs := stored["inputs"]:
        case {"kind": "tensor"}:
            inputs = {**inputs, "shape": stored["shape"], "divisor": stored["divisor"]}
        case {"columns": [{"kind": "category"} as column]}:
            inputs = {"kind": "category", "column": column}
    if layout is not None:
        layout = {
            "header": layout["header"],
            "width": layout["width"],
            "inputs": {MAIN_INPUT: layout["inputs"]},
            "targets": {target["name"]: [layout["target"]]},
        }
    return {
        "inputs": {MAIN_INPUT: inputs},
        "targets": [target],
        "layout": layout,
        "missing": stored["missing"],
        "labels": stored.get("labels", {}),
    }


def _digest_text(data: DataSpec) -> str:
    """Return format 1's digest of a table: of all its cells, as Polars writes them to CSV."""
    import polars as pl

    if not isinstance(source := data.train, FileSource):
        return ""
    hashed, source = hashlib.sha256(), source.model_copy(update={"path": data.root / source.path})
    with suppress(InputError):
        stored = Layout(header=None, width=1, inputs={}, targets={}, encoding=WESTERN)
        opened = open_source(source, ConfigSelector(data, nowhere, True, stored=stored))
        positions = range(opened.width)
        for block in opened.read(positions, positions):
            cells = pl.DataFrame({str(at): block.column(at, "", "").texts() for at in positions})
            hashed.update(cells.write_csv(include_header=False).encode())
    return hashed.hexdigest()


def _digest_one_hot(split: Split, preprocessor: Preprocessor) -> str:
    """Return the digest of a split in formats 1 to 3, which stored categories one-hot."""

    def expand(rows: np.ndarray, name: str) -> np.ndarray:
        fitted = preprocessor.inputs[name]
        if isinstance(fitted, ColumnsInput):
            return _one_hot_rows(rows, fitted)
        if isinstance(fitted, CategoryInput) and name == MAIN_INPUT and not preprocessor.window:
            count = len(fitted.column.categories)
            return np.eye(count + 1, count, dtype="f4")[rows] if count <= _MAX_ONE_HOT else rows
        return rows

    inputs = {name: field.values for name, field in split.inputs.items()}
    others = [field.values for field in split.targets.values()]
    others += [split.positions] if preprocessor.window else []
    first, *rest = [expand(values[:1], name) for name, values in inputs.items()] + others
    shape = (len(next(iter(inputs.values()))), *first.shape[1:])
    form = " ".join([first.dtype.str, str(shape), *(each.dtype.str for each in rest)])
    blocks = (
        expand(values[start : start + _BLOCK_ROWS], name)
        for name, values in inputs.items()
        for start in range(0, len(values), _BLOCK_ROWS)
    )
    contents = (np.ascontiguousarray(each).data for each in chain(blocks, others))
    return digest(chain([form.encode()], contents))


def _one_hot_rows(rows: np.ndarray, fitted: ColumnsInput) -> np.ndarray:
    parts, start = [], 0
    for encoder in (*fitted.columns, *(fitted.columns[at] for at in fitted.known)):
        part = rows[:, start : (start := start + encoder.width)]
        if isinstance(embedding := encoder.embedding, OneHot):
            part = part == np.arange(1, embedding.size + 1)
        parts.append(part)
    return np.hstack(parts, dtype=np.float32)
