"""Remote calls between ranks, whose arguments and results may refer to sharded objects."""

import io
import itertools
import pickle
import threading
from collections.abc import Callable, Sequence
from typing import Any, TypeVar
from weakref import WeakValueDictionary

from netcli.system.ranks import Ranks, RootRankError

Result = TypeVar("Result")


class Remote:
    """Lets each rank call functions on the others.

    All ranks make their calls together, as in any collective. The exception is while rank 0
    `leads`: it then calls alone, and the others only answer.

    An object that every rank has `registered`, in the same order, is sent as a reference to the
    receiver's own.
    """

    def __init__(self, ranks: Ranks) -> None:
        self.ranks, self.is_leading = ranks, False
        self.cache = threading.local()  # for the leader's threads to keep what they fetched last
        self._lock = threading.Lock()
        self._numbers = itertools.count()
        self._registered: WeakValueDictionary[int, Any] = WeakValueDictionary()
        self._kept: list[object] | None = None  # for the leader, which may refer to them
        self._leaders_result: list[Any] | None = None

    def register(self, part: object) -> None:
        self._registered[next(self._numbers)] = part
        if self._kept is not None:
            self._kept.append(part)

    def call(self, calls: Sequence[Callable[[], Result] | None]) -> list[Result | None]:
        """Have each rank make its call, if it has one. If any raise, raise the first's error."""
        with self._lock:
            if self._leaders_result == []:  # a thread of the leader's has outlived its failure
                raise RootRankError
            answers = self._exchange([_attempt(each) for each in self._exchange(calls)])
        for error in (error for _, error in answers if error):
            raise error
        return [result for result, _ in answers]

    def lead(self, function: Callable[[], Result]) -> Result:
        """Call `function` on rank 0, while the others answer it. Return its result on them all."""
        self._leaders_result, self._kept = None, None if self.ranks.is_root else []
        if self.ranks.is_root:
            self.is_leading = True
            try:
                result = function()
            except Exception:
                self.call([_Finish(self, [])] * self.ranks.count)
                raise
            finally:
                self.is_leading, self.cache = False, threading.local()
            self.call([_Finish(self, [result])] * self.ranks.count)
        while self._leaders_result is None:
            self.call([None] * self.ranks.count)
        if not self._leaders_result:
            raise self.ranks.root_failure()
        result, self._leaders_result, self._kept = self._leaders_result[0], None, None
        return result

    def _exchange(self, values: Sequence[Any]) -> list[Any]:
        index = self.ranks.index
        sent = [None if at == index or x is None else self._dumps(x) for at, x in enumerate(values)]
        received = [x and self._loads(x) for x in self.ranks.all_to_all(sent)]
        received[index] = values[index]
        return received

    def _dumps(self, value: object) -> bytes:
        numbers = {id(part): number for number, part in self._registered.items()} | {id(self): -1}

        class Pickler(pickle.Pickler):
            def persistent_id(self, part: object) -> int | None:
                return numbers.get(id(part))

        Pickler(file := io.BytesIO(), pickle.HIGHEST_PROTOCOL).dump(value)
        return file.getvalue()

    def _loads(self, message: bytes) -> Any:
        remote = self

        class Unpickler(pickle.Unpickler):
            def persistent_load(self, number: int) -> object:
                return remote if number < 0 else remote._registered[number]

        return Unpickler(io.BytesIO(message)).load()


class _Finish:
    """The leader's last call, with its result unless it has failed."""

    def __init__(self, remote: Remote, result: list[Any]) -> None:
        self.remote, self.result = remote, result

    def __call__(self) -> None:
        self.remote._leaders_result = self.result


def _attempt(call: Callable[[], Result] | None) -> tuple[Result | None, Exception | None]:
    try:
        return (call() if call else None), None
    except Exception as error:
        return None, error
