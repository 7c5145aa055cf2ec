"""The folder of a run: `config.yaml`, `metrics.csv`, `best.npz` and `last.npz`."""

import csv
import itertools
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from netcli.errors import input_error
from netcli.spec import Config
from netcli.spec.document import as_yaml
from netcli.training.checkpoint import Checkpoint

FILES = ("config.yaml", "metrics.csv", "best.npz", "last.npz")


@contextmanager
def _writing(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        cure = "choose another folder with --out"
        raise input_error(f"cannot write to {folder}: {error.strerror}", help=cure) from None


def refuse_if_taken(folder: Path) -> None:
    with _writing(folder):
        if taken := [name for name in (*FILES, fold_path(Path(), 1)) if (folder / name).exists()]:
            cure = "choose another folder with --out, or remove the old run"
            raise input_error(f"{folder} already holds a {taken[0]}", help=cure)


@dataclass(frozen=True)
class RunFolder:
    path: Path

    @staticmethod
    def create(config: Config, name: str, chosen: Path | None = None) -> "RunFolder":
        """In the `chosen` folder, or else a new one."""
        path = chosen or claimed_folder(name)
        with _writing(path):
            path.mkdir(parents=True, exist_ok=True)
            with (path / "config.yaml").open("x", encoding="utf-8") as file:
                file.write(as_yaml(config.resolved()))
        return RunFolder(path)

    @property
    def best(self) -> Path:
        return self.path / "best.npz"

    @property
    def has_checkpoint(self) -> bool:
        return self.best.exists()

    def discard(self) -> None:
        """Undo `create`, for a run that ended before its first epoch did."""
        with suppress(OSError):
            for name in FILES:
                (self.path / name).unlink(missing_ok=True)
            self.path.rmdir()

    def record(
        self, rows: Sequence[Mapping[str, float]], last: Checkpoint, best: Checkpoint | None
    ) -> None:
        """Save some epochs: the metrics of each, the `last` of them, and any that is a new best."""
        with _writing(self.path):
            if best:
                best.write(self.best)
            last.write(self.path / "last.npz")
            with (self.path / "metrics.csv").open("a", encoding="utf-8", newline="") as file:
                writer = csv.DictWriter(file, list(rows[0]), lineterminator="\n")
                if file.tell() == 0:
                    writer.writeheader()
                writer.writerows(rows)


def claimed_folder(name: str) -> Path:
    """`runs/<name>`, numbered if that is taken."""
    with _writing(parent := Path("runs")):
        parent.mkdir(exist_ok=True)
        for number in itertools.count(1):
            path = parent / (name if number == 1 else f"{name}-{number}")
            with suppress(FileExistsError):
                path.mkdir()  # which claims it, even against a run that starts at the same moment
                break
    return path


def fold_path(folder: Path, number: int) -> Path:
    return folder / f"fold_{number}"


def checkpoint_path(path: Path) -> Path:
    """A run folder stands for its best checkpoint."""
    if fold_path(path, 1).is_dir():
        cure = f"name one, such as {fold_path(path, 1)}, or train on every row without --folds"
        raise input_error(f"{path} holds a run for each fold", help=cure)
    return RunFolder(path).best if path.is_dir() else path
