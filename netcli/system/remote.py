"""Remote calls between ranks, whose arguments and results may refer to sharded objects."""

import io
import itertools
import pickle
import threading
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeVar, cast
from weakref import WeakValueDictionary

import numpy as np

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
        self._is_following = self._has_failed = False

    def register(self, part: object) -> None:
        self._registered[next(self._numbers)] = part
        if self._kept is not None:
            self._kept.append(part)

    def call(self, calls: Sequence[Callable[[], Result]]) -> list[Result]:
        """Have each rank make its call. If any raise, raise the first one's error."""
        return self._call(calls)

    def call_all(self, call: Callable[[], Result]) -> list[Result]:
        return self._call([call] * self.ranks.count)

    def _call(self, calls: Sequence[Callable[[], Any] | None]) -> list[Any]:
        with self._lock:
            if self._has_failed:  # a thread of the leader's has outlived it
                raise RootRankError
            answers = self._exchange([_attempt(each) for each in self._exchange(calls)])
        for error in (error for _, error in filter(None, answers) if error):
            raise error
        return [answer and answer[0] for answer in answers]

    def lead(self, function: Callable[[], Result]) -> Result:
        """Call `function` on rank 0, while the others answer it. Return its result on them all."""
        if not self.ranks.is_root:
            return cast(Result, self._follow())
        self.is_leading = True
        try:
            result = function()
        except Exception:
            self.call_all(partial(Remote._end, self, has_failed=True))
            raise
        finally:
            self.is_leading, self.cache = False, threading.local()
        self.call_all(partial(Remote._end, self, has_failed=False))
        # As an array, it is sent with no further copy.
        self.ranks.run_and_broadcast(lambda: np.frombuffer(self._dumps(result), np.uint8))
        return result

    def _follow(self) -> Any:
        self._kept, self._is_following = [], True
        while self._is_following:
            self._call([None] * self.ranks.count)
        if self._has_failed:
            raise self.ranks.root_failure()
        result, self._kept = self._loads(self.ranks.run_and_broadcast(bytes)), None
        return result

    def _end(self, has_failed: bool) -> None:
        self._is_following, self._has_failed = False, has_failed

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


def _attempt(call: Callable[[], Any] | None) -> tuple[Any, Exception | None] | None:
    try:
        return call and (call(), None)
    except Exception as error:
        return None, error
