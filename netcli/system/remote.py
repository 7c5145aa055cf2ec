"""Remote calls between ranks, whose arguments and results may refer to sharded objects."""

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

_receiver = threading.local()  # has the `remote` that is unpickling a message


class Registered:
    """One rank's part of an object. It is sent as a reference to the receiver's own part.

    Every rank must make its parts in the same order.
    """

    def __init__(self, remote: "Remote") -> None:
        self.remote, self._number = remote, remote.register(self)

    def __reduce__(self) -> tuple[object, ...]:
        return _own_part, (self.remote, self._number)


class Remote:
    """Lets each rank call functions on the others.

    All ranks make their calls together, as in any collective. The exception is while rank 0
    `leads`: it then calls alone, and the others only answer.
    """

    def __init__(self, ranks: Ranks) -> None:
        self.ranks, self.is_leading = ranks, False
        self.cache = threading.local()  # for the leader's threads to keep what they fetched last
        self._lock = threading.Lock()
        self._numbers = itertools.count()
        self._registered: WeakValueDictionary[int, Registered] = WeakValueDictionary()
        self._kept: list[Registered] | None = None  # for the leader, which may refer to them
        self._is_following = self._has_failed = False

    def __reduce__(self) -> tuple[object, ...]:
        return _own_remote, ()

    def register(self, part: Registered) -> int:
        self._registered[number := next(self._numbers)] = part
        if self._kept is not None:
            self._kept.append(part)
        return number

    def call_all(self, call: Callable[[], Result]) -> list[Result]:
        return self.call([call] * self.ranks.count)

    def call(self, calls: Sequence[Callable[[], Any] | None]) -> list[Any]:
        """Have each rank make its call. If any raise, raise the first one's error."""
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
        self.ranks.run_and_broadcast(lambda: np.frombuffer(_dumps(result), np.uint8))
        return result

    def _follow(self) -> Any:
        self._kept, self._is_following = [], True
        while self._is_following:
            self.call([None] * self.ranks.count)
        if self._has_failed:
            raise self.ranks.root_failure()
        result, self._kept = self._loads(self.ranks.run_and_broadcast(bytes)), None
        return result

    def _end(self, has_failed: bool) -> None:
        self._is_following, self._has_failed = False, has_failed

    def _exchange(self, values: Sequence[Any]) -> list[Any]:
        index = self.ranks.index
        sent = [None if at == index or x is None else _dumps(x) for at, x in enumerate(values)]
        received = [x and self._loads(x) for x in self.ranks.all_to_all(sent)]
        received[index] = values[index]
        return received

    def _loads(self, message: bytes) -> Any:
        _receiver.remote = self
        try:
            return pickle.loads(message)
        finally:
            del _receiver.remote


def _dumps(value: object) -> bytes:
    return pickle.dumps(value, pickle.HIGHEST_PROTOCOL)


def _own_remote() -> Any:
    return _receiver.remote


def _own_part(remote: Remote, number: int) -> Registered:
    return remote._registered[number]


def _attempt(call: Callable[[], Any] | None) -> tuple[Any, Exception | None] | None:
    try:
        return call and (call(), None)
    except Exception as error:
        return None, error
