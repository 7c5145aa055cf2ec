"""TensorBoard logs, copied from `metrics.csv` so that they are right however a run stopped."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from netcli.checkpoints.run_folder import Row, RunFolder, reporting_write_errors
from netcli.system.extras import from_extra
from netcli.system.interrupts import uninterrupted

EVENTS = "events.out.tfevents.{}.netcli"  # TensorBoard reads files in the order of their names


def require_tensorboard() -> None:
    with from_extra("tensorboard", "a TensorBoard log"):
        import tensorboardX  # noqa: F401


@contextmanager
def tensorboard_log(folder: RunFolder, is_requested: bool) -> Iterator[Callable[[int], None]]:
    """Yield a callback for each saved epoch's number. An existing log is always continued."""
    if not (is_requested or any(folder.tensorboard.glob(EVENTS.format("*")))):
        yield lambda _: None
        return
    with closing(_Log(folder)) as log:
        yield log.catch_up


class _Log:
    """A synchronous event writer. tensorboardX's `SummaryWriter` would hang on a full disk."""

    def __init__(self, folder: RunFolder) -> None:
        require_tensorboard()
        self._folder = folder
        self._writer: Any = None
        self._rows = self._epoch = 0

    def catch_up(self, epoch: float = math.inf) -> None:
        """Log every saved row that is not yet logged, unless `epoch` already is."""
        if epoch <= self._epoch or not (rows := self._folder.history(self._rows)):
            return
        with uninterrupted(), reporting_write_errors(self._folder.path):
            self._writer = self._writer or _new_writer(self._folder.tensorboard)
            for row in (row for row in rows if row["epoch"] > self._epoch):
                self._writer.write(_event(row))
            self._writer.flush()
            self._rows, self._epoch = self._rows + len(rows), int(rows[-1]["epoch"])

    def close(self) -> None:
        """Log the remaining rows, such as those saved by Ctrl-C or by an earlier run, and close."""
        self.catch_up()
        if self._writer:
            self._writer.close()


def _new_writer(path: Path) -> Any:
    """Start a new log and delete earlier ones, which may be behind, ahead or truncated."""
    from tensorboardX import RecordWriter
    from tensorboardX.proto.event_pb2 import Event

    if path.is_symlink():  # never write through a link
        path.unlink()
    path.mkdir(exist_ok=True)
    for earlier in path.glob(EVENTS.format("*")):
        earlier.unlink()
    # Absolute, since tensorboardX treats a name such as `s3:x` as a URL.
    writer = RecordWriter(str(path.absolute() / EVENTS.format(time.time_ns())))
    writer.write(Event(wall_time=time.time(), file_version="brain.Event:2").SerializeToString())
    return writer


def _event(row: Row) -> bytes:
    from tensorboardX.proto.event_pb2 import Event

    event = Event(wall_time=time.time(), step=int(row["step"]))
    for column, value in row.items():
        if column != "step":  # `validation_loss` is `validation/loss`, so that charts are grouped
            event.summary.value.add(tag=column.replace("_", "/", 1), simple_value=value)
    return bytes(event.SerializeToString())
