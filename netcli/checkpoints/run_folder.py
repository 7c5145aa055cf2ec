"""The folder of a run: `config.yaml`, `metrics.csv`, `best.npz` and `last.npz`."""

import csv
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import IO

import yaml

from netcli.checkpoints.checkpoint import Checkpoint
from netcli.checkpoints.migrations import metric_name
from netcli.documents.document import as_yaml
from netcli.errors import input_error
from netcli.spec import Config
from netcli.system.atomic import atomic_write, commit_pending, latest_path, partial_path, sync
from netcli.system.ranks import SINGLE_PROCESS, Ranks

RUNS = Path("runs")
FILES = ("config.yaml", "metrics.csv", "best.npz", "last.npz")

Row = Mapping[str, float]


@contextmanager
def reporting_write_errors(folder: Path) -> Iterator[None]:
    """Convert an `OSError` from writing in `folder` into an `InputError`."""
    try:
        yield
    except OSError as error:
        hint = "choose another folder with --out"
        if os.path.isfile(RunFolder(folder).last):  # noqa: PTH113 (it never raises)
            hint = "its checkpoints are intact; fix this or copy the folder, and use --resume"
        raise input_error(f"cannot write to {folder}: {error.strerror}", help=hint) from None


@dataclass(frozen=True)
class RunFolder:
    """The files of one run. Under MPI, only rank 0 writes, and it reads for the other ranks.

    While another program holds a file open, its new content is kept beside it in a pending file.
    """

    path: Path
    ranks: Ranks = SINGLE_PROCESS

    @property
    def best(self) -> Path:
        return latest_path(self.path / "best.npz")

    @property
    def last(self) -> Path:
        return latest_path(self.path / "last.npz")

    @property
    def metrics(self) -> Path:
        return latest_path(self.path / "metrics.csv")

    @property
    def tensorboard(self) -> Path:
        return self.path / "tensorboard"

    @property
    def latest(self) -> Path | None:
        """The checkpoint to resume from: the last, or else the best, which is also complete."""
        return next((path for path in (self.last, self.best) if path.exists()), None)

    def read_latest(self) -> Checkpoint | None:
        path = self.ranks.run_and_broadcast(lambda: self.latest)
        return Checkpoint.read(path, self.ranks) if path else None

    def read_best(self) -> Checkpoint | None:
        path = self.ranks.run_and_broadcast(lambda: self.best if self.best.exists() else None)
        return Checkpoint.read(path, self.ranks) if path else None

    def history(self, skipped: int = 0, limit: int | None = None) -> list[Row]:
        """Return the rows of `metrics.csv` after the first `skipped`, omitting damaged rows."""
        rows: list[Row] = []
        if not self.ranks.is_root:
            return rows
        with suppress(FileNotFoundError, StopIteration, csv.Error):
            text = self.metrics.read_text("utf-8-sig", errors="replace")
            names = next(lines := csv.reader(text[: text.rfind("\n") + 1].splitlines(True)))
            names = list(map(metric_name, names))
            for cells in islice(lines, skipped, limit):
                with suppress(ValueError, KeyError):
                    row = dict(zip(names, map(float, cells), strict=True))
                    if all(0 <= row[name] < 2**63 for name in ("epoch", "step")):
                        rows.append(row)
        return rows

    def require_no_run(self) -> None:
        """Raise if the folder already holds any file of a run."""
        names = (*FILES, fold_path(Path(), 1).name)
        if existing := [name for name in names if (self.path / name).exists()]:
            hint = "choose another folder with --out, or remove the old run"
            hint = "continue it with --resume, " * bool(self.latest) + hint
            raise input_error(f"{self.path} already holds a {existing[0]}", help=hint)

    def require_no_other_run(self, config: Config) -> None:
        """Raise if a folder with no checkpoint holds run files that are not from `config`."""
        written = self.path / "config.yaml"
        if not (written.exists() and written.read_bytes() == _config_bytes(config)):
            self.require_no_run()

    def begin(self, config: Config, epochs: int) -> None:
        """Write `config.yaml`, and drop metrics after the saved `epochs`, which will be rerun."""
        if not self.ranks.is_root:
            return
        with reporting_write_errors(self.path):
            for name in FILES:
                partial_path(self.path / name).unlink(missing_ok=True)
            if not _is_users_config(self.path / "config.yaml", config):
                with self._atomic_write("config.yaml") as file:
                    file.write(_config_bytes(config))
            with suppress(FileNotFoundError):
                lines = self.metrics.read_bytes().splitlines(True)
                with self._atomic_write("metrics.csv") as file:
                    file.writelines(_lines_through_epoch(epochs, lines))

    def commit_pending_files(self) -> list[str]:
        """Move pending files into place. Return a warning for each file that is still open."""
        paths = [self.path / name for name in FILES if self.ranks.is_root]
        for path in paths:
            commit_pending(path)
        return [
            f"another program has {path} open, so its newer content is in "
            f"{latest_path(path).name}. "
            "netcli reads that one; to move it into place, close the file and run with --resume"
            for path in paths
            if latest_path(path) != path
        ]

    def discard(self) -> None:
        """Undo `begin`, for a run that ended with nothing to save."""
        with suppress(OSError):
            for name in FILES if self.ranks.is_root else ():
                (self.path / name).unlink(missing_ok=True)

    def record(self, rows: Sequence[Row], last: Checkpoint, best: Checkpoint | None) -> None:
        """Save rows of metrics, the `last` checkpoint and any new `best`.

        Nothing changes until both checkpoints are on disk. `last.npz` is renamed last, so the
        other files are never older than it, and a resumed run brings it up to date.
        """
        if not self.ranks.is_root:
            for each in filter(None, (last, best)):
                each.send_shards()
            return
        best = best and replace(best, previous_best=None)
        with reporting_write_errors(self.path), ExitStack() as renamed_in_reverse:
            for name, checkpoint in (("last.npz", last), ("best.npz", best)):
                if checkpoint:
                    file = renamed_in_reverse.enter_context(self._atomic_write(name))
                    checkpoint.write(file, self.path)
                    sync(file)
            if rows:
                self._append(rows)

    def replace_best(self, best: Checkpoint) -> None:
        """Save `best` alone, for a change that leaves its weights as they are."""
        if self.ranks.is_root:
            with reporting_write_errors(self.path), self._atomic_write("best.npz") as file:
                replace(best, previous_best=None).write(file, self.path)
                sync(file)

    def _atomic_write(self, name: str) -> AbstractContextManager[IO[bytes]]:
        return atomic_write(self.path / name, allow_pending=True)

    def _append(self, rows: Sequence[Row]) -> None:
        commit_pending(path := self.path / "metrics.csv")
        try:
            file = self.metrics.open("a", encoding="utf-8", newline="")
        except PermissionError:  # for example, Excel has it open
            with self._atomic_write(path.name) as copy:
                copy.write(path.read_bytes())
            file = self.metrics.open("a", encoding="utf-8", newline="")
        with file:
            # A run keeps the columns that it began with, even once more metrics are the default.
            names = next(iter(self.history(limit=1)), rows[0])
            writer = csv.DictWriter(file, list(names), "nan", "ignore", lineterminator="\n")
            if file.tell() == 0:
                writer.writeheader()
            writer.writerows(rows)
            sync(file)


def _config_bytes(config: Config) -> bytes:
    return as_yaml(config.resolved()).encode()


def _is_users_config(path: Path, config: Config) -> bool:
    """Return whether `config` came from `path`, and a user, not a run, wrote that file."""
    source = config.document.place()
    try:
        if not (source and path.samefile(source.file)):
            return False
        return (text := path.read_bytes()) != as_yaml(yaml.safe_load(text)).encode()
    except OSError:
        return False
    except (yaml.YAMLError, ValueError):
        return True


def _lines_through_epoch(epochs: int, lines: list[bytes]) -> list[bytes]:
    """Return the lines up to the row of epoch `epochs`, which is found by its first cell.

    A row with no line ending was truncated by a crash, and does not count.
    """
    for end in range(len(lines), 0, -1):
        if (cell := re.match(rb'"?(\d+)\D.*[\r\n]', lines[end - 1])) and int(cell[1]) <= epochs:
            return lines[:end]
    return []


def fold_path(folder: Path, number: int) -> Path:
    return folder / f"fold_{number}"


def checkpoint_path(path: Path) -> Path:
    """Return the checkpoint that `path` names. A run folder means its best checkpoint."""
    if fold_path(path, 1).is_dir():
        hint = f"name one, such as {fold_path(path, 1)}, or train on every row without --folds"
        raise input_error(f"{path} holds a run for each fold", help=hint)
    folder = RunFolder(path)
    if not path.is_file() and not folder.latest:
        candidates = (
            x for x in (RUNS / path.name, *sorted(path.glob("*/"))) if RunFolder(x).latest
        )
        if run := next(candidates, None):
            raise input_error(f"{path} is not a run or a checkpoint", help=f"did you mean `{run}`?")
    if folder.last.exists() and not folder.best.exists():
        hint = f"finish an epoch with `netcli train --resume`, or name {folder.last}"
        raise input_error(f"{path} has no best.npz", help=hint)
    return folder.best if path.is_dir() else latest_path(path)
