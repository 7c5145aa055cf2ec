"""Datasets too large for memory, kept encoded for later runs, as folders of `.npy` files."""

import functools
import json
import shutil
import tempfile
import zlib
from collections.abc import Iterable, Sequence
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
from netcli.errors import InputError
from netcli.readers.folders import list_folder
from netcli.readers.table_folders import table_files
from netcli.spec.data import DataSpec
from netcli.spec.sources import FileSource, PairSource, Source
from netcli.system.mapped import byte_blocks
from netcli.system.ranks import SINGLE_PROCESS, Ranks
from netcli.system.remote import Remote
from netcli.system.sharded_rows import ShardedRows, local_rows

MAX_ENTRIES = 3  # the most recently used
_GROUPS = ("inputs", "targets")
_OPTIONAL = ("weights", "groups", "origins")
FORMAT = 4


def cache_entry(data: DataSpec, *settings: object, ranks: Ranks = SINGLE_PROCESS) -> Path | None:
    """Return the folder for these data and settings, if every source is in files that exist.

    Its name starts with a digest of the training source's path. Each rank has a cache of its own.
    """
    paths: list[Path] = []
    for source in (data.train, *data.holdouts.values()):
        if isinstance(source, PairSource):
            paths += filter(None, (source.inputs, source.targets))
        elif isinstance(source, FileSource):
            paths.append(source.path)
        elif isinstance(source, Source):
            return None
    try:
        paths = [(data.root / path).resolve() for path in paths]
        stamp = _stamp(file for path in paths for file in _files_in(path))
    except (OSError, RuntimeError, InputError):  # loading will say why
        return None
    keys = paths[0], (__version__, FORMAT, stamp, data.model_dump(), settings, ranks.count)
    return data_folder(ranks.index) / "-".join(digest([ascii(key).encode()])[:16] for key in keys)


def _files_in(path: Path) -> list[Path]:
    if not path.is_dir():
        return table_files(path) or [path]
    contents = list_folder(path)
    return [path / name for name in (*contents.images, *contents.others)]


def _stamp(files: Iterable[Path]) -> str:
    """Digest what the system knows of these files, which any change to one alters."""
    found = ((file, file.stat()) for file in files)
    facts = ((str(file), x.st_ino, x.st_size, x.st_mtime_ns, x.st_ctime_ns) for file, x in found)
    return digest(ascii(each).encode() for each in facts)


def read_cached(entry: Path, remote: Remote, is_trusted: bool = False) -> Dataset | None:
    """Return the cached dataset, unless it is absent, stale or damaged. Kernels check no bounds.

    An entry that this process has just written `is_trusted`.
    """
    try:
        text, _, checksum = (entry / "index.json").read_text("ascii").rpartition("\n")
        index = json.loads(text)
        arrays = [np.asarray(np.load(entry / f"{at}.npy", "r")) for at in range(index["arrays"])]
        if _stamp(map(Path, index["images"])) != index["stamp"]:
            return None
        if not is_trusted and checksum != _checksum(text, arrays):
            return None
    except (OSError, ValueError, EOFError, LookupError, TypeError, SyntaxError):
        return None
    with suppress(OSError):
        entry.touch()
    for at, bounds in index["bounds"]:
        arrays[at] = ShardedRows.of(remote, arrays[at], bounds)

    def field(number: int, span: list[int] | None, is_range: bool) -> Field:
        return Field(arrays[number], (range(*span) if is_range else tuple(span)) if span else None)

    splits = {
        name: Split(
            **{group: {key: field(*x) for key, x in stored[group].items()} for group in _GROUPS},
            positions=field(*stored["positions"]).values,
            slack=stored["slack"],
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


def write_cached(entry: Path, dataset: Dataset, images: Sequence[Path] = ()) -> bool:
    """Return whether the dataset was written. If not, that only costs the next run some time.

    `images` are the files that it was read from besides its sources.
    """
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
            "slack": split.slack,
            "earlier": [(*key, stored(x)) for key, x in split.earlier.items()],
        }
        | {key: (x := getattr(split, key)) and stored(x) for key in _OPTIONAL}
        for name, split in (dataset.splits | others).items()
        if split
    }
    index = {name: getattr(dataset, name) for name in ("fingerprint", "summary", "warnings")}
    index |= {"preprocessor": dataset.preprocessor.model_dump(mode="json"), "splits": splits}
    index["record"] = {name: number(x) for name, x in dataset.record.to_arrays().items()}
    index |= {"arrays": len(arrays), "images": [str(path.absolute()) for path in images]}
    numbered = enumerate[object](arrays.values())
    index["bounds"] = [(at, x.bounds) for at, x in numbered if isinstance(x, ShardedRows)]
    own = [*map(local_rows, arrays.values())]
    try:
        entry.parent.mkdir(parents=True, exist_ok=True)
        text = json.dumps(index | {"stamp": _stamp(map(Path, index["images"]))})
        _evict(entry)
        with tempfile.TemporaryDirectory(dir=entry.parent) as folder:
            (partial := Path(folder, "entry")).mkdir()
            for at, array in enumerate(own):
                _save(partial / f"{at}.npy", array)
            (partial / "index.json").write_text(f"{text}\n{_checksum(text, own)}")
            partial.rename(entry)
    except OSError:
        return False
    return True


def _save(path: Path, array: np.ndarray) -> None:
    with path.open("wb") as file:
        np.lib.format.write_array_header_1_0(file, np.lib.format.header_data_from_array_1_0(array))
        file.writelines(byte_blocks(array))


def _checksum(text: str, arrays: list[np.ndarray]) -> str:
    def crc(array: np.ndarray) -> int:
        return functools.reduce(lambda crc, block: zlib.crc32(block, crc), byte_blocks(array), 0)

    contents = [(x.dtype.str, x.shape, crc(x)) for x in arrays]
    return digest([text.encode(), ascii(contents).encode()])


def _evict(entry: Path) -> None:
    """Keep one entry for each training file, and few in all, counting what crashes left behind."""
    others = sorted(entry.parent.iterdir(), key=lambda path: -path.stat().st_mtime)
    source = entry.name.partition("-")[0]
    kept = [x for x in others if x.is_dir() and not x.name.startswith(source)][: MAX_ENTRIES - 1]
    for path in set(others) - set(kept):
        with suppress(OSError):  # Windows cannot delete a file that some run has mapped
            shutil.rmtree(path) if path.is_dir() else path.unlink()
