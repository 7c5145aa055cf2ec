"""Where netcli keeps what it can make again: compiled kernels, and large tables once encoded."""

import os
from pathlib import Path

import platformdirs


def cache_folder() -> Path:
    root = os.environ.get("NETCLI_CACHE_DIR") or platformdirs.user_cache_dir("netcli")
    return Path(root).absolute()
