"""Arrays that stay on the device from run to run."""

from collections.abc import Iterator, Mapping

from netcli.backends import Arrays, array_of
from netcli.backends.cuda.device import Buffer
from netcli.graph import Array, Node


class Resident(Mapping[str, Array]):
    """Arrays kept on the device. A lookup downloads one, and the next run uploads it again.

    The upload is needed because the caller may have changed it.
    """

    def __init__(self, arrays: Arrays) -> None:
        self._arrays = arrays
        self._uploaded: dict[str, Buffer] = {}
        self._updated: set[str] = set()  # newer on the device than on the host

    def __getitem__(self, name: str) -> Array:
        if name in self._updated:
            self._uploaded[name].read(self._arrays[name])
            self._updated.remove(name)
        self._uploaded.pop(name, None)
        return self._arrays[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._arrays)

    def __len__(self) -> int:
        return len(self._arrays)

    def upload(self, variable: Node, buffer: Buffer, is_updated: bool) -> None:
        """Ensure that `buffer` holds `variable` for a run, which writes it if `is_updated`."""
        if self._uploaded.get(name := variable.attributes["name"]) is not buffer:
            buffer.write(array_of(variable, self))
            self._uploaded[name] = buffer
        if is_updated:
            self._updated.add(name)

    def download_all(self) -> None:
        for name in list(self._updated):
            self[name]
