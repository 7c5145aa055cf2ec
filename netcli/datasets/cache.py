"""Datasets too large for memory, kept encoded on disk for later runs."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from netcli import __version__
from netcli.datasets.dataset import Dataset, Field, Split
from netcli.datasets.encoding import Encoding
from netcli.datasets.fingerprint import digest
from netcli.datasets.shelf import PARTIAL_SUFFIX, Shelf, Spot, array_at, read_shelf
from netcli.datasets.storage import data_folder
from netcli.spec.data import DataSpec
from netcli.spec.sources import FileSource, Source

MAX_FILES = 3  # the most recently used
SUFFIX = ".rows"


@dataclass(frozen=True)
class Entry:
    """The place of one dataset. Its name starts with a digest of the training file's path."""

    path: Path

    @staticmethod
    def of(data: DataSpec, seed: int, needs_target: bool) -> "Entry | None":
        """None unless every source is one file that exists."""
        paths, identities = [], []
        for source in (data.train, *data.holdouts.values()):
            if isinstance(source, FileSource):
                try:
                    paths.append((data.root / source.path).resolve())
                    found = paths[-1].stat()
                except (OSError, RuntimeError):
                    return None
                identities.append(
                    (found.st_ino, found.st_size, found.st_mtime_ns, found.st_ctime_ns)
                )
            elif isinstance(source, Source):
                return None
        key = ascii((__version__, paths, identities, data.model_dump(), seed, needs_target))
        name = "-".join(digest(part.encode())[:16] for part in (ascii(paths[0]), key))
        return Entry(data_folder() / f"{name}{SUFFIX}")

    def read(self) -> Dataset | None:
        try:
            index, content = read_shelf(self.path)
        except (OSError, ValueError):
            return None
        with suppress(OSError):
            self.path.touch()
        arrays: dict[str, np.ndarray] = {}  # so that the splits share them again

        def array(spot: Spot) -> np.ndarray:
            return arrays.setdefault(str(spot), array_at(content, spot))

        splits = {name: _restored(stored, array) for name, stored in index["splits"].items()}
        return Dataset(
            train=splits["train"],
            validation=splits.get("validation"),
            test=splits.get("test"),
            encoding=Encoding.model_validate_json(index["encoding"]),
            fingerprint=index["fingerprint"],
            summary=[*map(tuple, index["summary"]), ("cache", f"reusing the rows in {self.path}")],
            columns=list(map(tuple, index["columns"])),
            warnings=index["warnings"],
        )

    def write(self, dataset: Dataset, shelf: Shelf) -> bool:
        """Whether that worked. If not, it only costs the next run some time."""
        splits = {"train": dataset.train, "validation": dataset.validation, "test": dataset.test}
        try:
            index = {
                "splits": {name: _stored(split, shelf) for name, split in splits.items() if split},
                "encoding": dataset.encoding.model_dump_json(),
                "fingerprint": dataset.fingerprint,
                "summary": dataset.summary,
                "columns": dataset.columns,
                "warnings": dataset.warnings,
            }
            shelf.keep(self.path, index)
        except OSError:
            return False
        with suppress(OSError):  # another run may be evicting too
            self._evict(shelf.scratch_path)
        return True

    def _evict(self, scratch: Path) -> None:
        """One entry for each training file, and few in all, counting what crashes left behind."""
        files = set(self.path.parent.iterdir()) - {self.path, scratch}
        others = [path for path in files if path.suffix in (SUFFIX, PARTIAL_SUFFIX)]
        others.sort(key=lambda path: path.stat().st_mtime, reverse=True)
        source = self.path.name.partition("-")[0]
        kept = [path for path in others if not path.name.startswith(source)][: MAX_FILES - 1]
        for path in others:
            if path not in kept:
                with suppress(OSError):  # Windows cannot delete a file that some run has mapped
                    path.unlink()


def _stored(split: Split, shelf: Shelf) -> dict[str, Any]:
    def fields(group: dict[str, Field]) -> dict[str, Any]:
        return {
            name: (shelf.spot(field.values), field.span and (field.span.start, field.span.stop))
            for name, field in group.items()
        }

    return {
        "inputs": fields(split.inputs),
        "targets": fields(split.targets),
        "latest": fields(split.latest),
        "positions": shelf.spot(split.positions),
        "weights": split.weights and shelf.spot(split.weights.values),
    }


def _restored(stored: dict[str, Any], array: Callable[[Spot], np.ndarray]) -> Split:
    def fields(group: str) -> dict[str, Field]:
        return {
            name: Field(array(spot), span and range(*span))
            for name, (spot, span) in stored[group].items()
        }

    return Split(
        inputs=fields("inputs"),
        targets=fields("targets"),
        positions=np.array(array(stored["positions"])),
        latest=fields("latest"),
        weights=stored["weights"] and Field(array(stored["weights"])),
    )
