"""Datasets too large for memory, kept encoded for later runs, as folders of `.npy` files."""

import json
import shutil
import tempfile
import zlib
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from netcli import __version__
from netcli.data.dataset import Dataset, Field, Split
from netcli.data.fingerprint import digest
from netcli.data.memory import data_folder
from netcli.data.preprocessor import Preprocessor
from netcli.data.split_record import SplitRecord
from netcli.spec.data import DataSpec
from netcli.spec.sources import FileSource, Source

MAX_ENTRIES = 3  # the most recently used
_GROUPS = ("inputs", "targets")
_OPTIONAL = ("weights", "groups", "origins")
FORMAT = 3


def cache_entry(data: DataSpec, *settings: object) -> Path | None:
    """Return the folder for these data and settings, if every source is one file that exists.

    Its name starts with a digest of the training file's path.
    """
    files = []
    for source in (data.train, *data.holdouts.values()):
        if isinstance(source, FileSource):
            try:
                found = (path := (data.root / source.path).resolve()).stat()
            except (OSError, RuntimeError):
                return None
            if path.is_dir():  # its own times do not show a change to a file within
                return None
            files.append((path, found.st_ino, found.st_size, found.st_mtime_ns, found.st_ctime_ns))
        elif isinstance(source, Source):
            return None
    keys = files[0][0], (__version__, FORMAT, files, data.model_dump(), settings)
    return data_folder() / "-".join(digest([ascii(key).encode()])[:16] for key in keys)


def read_cached(entry: Path) -> Dataset | None:
    """Return the cached dataset, unless it is absent or damaged. Kernels check no bounds."""
    try:
        text, _, checksum = (entry / "index.json").read_text("ascii").rpartition("\n")
        index = json.loads(text)
        arrays = [np.asarray(np.load(entry / f"{at}.npy", "r")) for at in range(index["arrays"])]
        if checksum != _checksum(text, arrays):
            return None
    except (OSError, ValueError, EOFError, LookupError, TypeError, SyntaxError):
        return None
    with suppress(OSError):
        entry.touch()

    def field(number: int, span: list[int] | None, is_range: bool) -> Field:
        return Field(arrays[number], (range(*span) if is_range else tuple(span)) if span else None)

    splits = {
        name: Split(
            **{group: {key: field(*x) for key, x in stored[group].items()} for group in _GROUPS},  # type: ignore[arg-type]
            positions=np.array(field(*stored["positions"]).values),
            earlier={(target, guess): field(*x) for target, guess, x in stored["earlier"]},
            weights=stored["weights"] and field(*stored["weights"]),
            groups=stored["groups"] and field(*stored["groups"]),
            origins=stored["origins"] and field(*stored["origins"]),
        )
        for name, stored in index["splits"].items()
    }
    return Dataset(
        splits["train"],
        splits.get("validation"),
        splits.get("test"),
        splits.get("stopping"),
        Preprocessor.model_validate(index["preprocessor"]),
        SplitRecord.from_arrays({name: arrays[at] for name, at in index["record"].items()}),
        index["fingerprint"],
        list(map(tuple, index["summary"])),
        index["warnings"],
        splits.get("whole"),
    )


def write_cached(entry: Path, dataset: Dataset) -> bool:
    """Return whether the dataset was written. If not, that only costs the next run some time."""
    arrays: dict[int, np.ndarray] = {}  # by id, since the splits share them

    def number(array: np.ndarray) -> int:
        arrays.setdefault(id(array), array)
        return list(arrays).index(id(array))

    def stored(field: Field) -> Any:
        if isinstance(span := field.span, range):
            return number(field.values), (span.start, span.stop), True
        return number(field.values), span, False

    others = {"stopping": dataset.stopping, "whole": dataset.whole}
    splits = {
        name: {group: {k: stored(x) for k, x in getattr(split, group).items()} for group in _GROUPS}
        | {
            "positions": stored(Field(split.positions)),
            "earlier": [(*key, stored(x)) for key, x in split.earlier.items()],
        }
        | {key: (x := getattr(split, key)) and stored(x) for key in _OPTIONAL}
        for name, split in (dataset.splits | others).items()
        if split
    }
    index = {name: getattr(dataset, name) for name in ("fingerprint", "summary", "warnings")}
    index |= {"preprocessor": dataset.preprocessor.model_dump(mode="json"), "splits": splits}
    index["record"] = {name: number(x) for name, x in dataset.record.to_arrays().items()}
    text = json.dumps(index | {"arrays": len(arrays)})
    try:
        _evict(entry)
        with tempfile.TemporaryDirectory(dir=entry.parent) as folder:
            (partial := Path(folder, "entry")).mkdir()
            for at, array in enumerate(arrays.values()):
                np.save(partial / f"{at}.npy", array)
            (partial / "index.json").write_text(f"{text}\n{_checksum(text, [*arrays.values()])}")
            partial.rename(entry)
    except OSError:
        return False
    return True


def _checksum(text: str, arrays: list[np.ndarray]) -> str:
    contents = [(x.dtype.str, x.shape, zlib.crc32(x.data)) for x in arrays]
    return digest([text.encode(), ascii(contents).encode()])


def _evict(entry: Path) -> None:
    """Keep one entry for each training file, and few in all, counting what crashes left behind."""
    others = sorted(entry.parent.iterdir(), key=lambda path: -path.stat().st_mtime)
    source = entry.name.partition("-")[0]
    kept = [x for x in others if x.is_dir() and not x.name.startswith(source)][: MAX_ENTRIES - 1]
    for path in set(others) - set(kept):
        with suppress(OSError):  # Windows cannot delete a file that some run has mapped
            shutil.rmtree(path) if path.is_dir() else path.unlink()
