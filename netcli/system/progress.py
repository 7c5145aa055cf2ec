"""The progress bar that every command uses."""

import threading
from typing import Any

from tqdm import tqdm


class ProgressBar(tqdm):  # type: ignore[type-arg]  # it is generic only in its stubs
    """A tqdm bar that is shown only on a terminal, and cleared when it ends."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        defaults: dict[str, Any] = {"leave": False, "disable": None, "dynamic_ncols": True}
        super().__init__(*arguments, **defaults | options)


# The default lock is `multiprocessing`'s. On macOS, and from Python 3.14, that starts a process.
ProgressBar.set_lock(threading.RLock())
