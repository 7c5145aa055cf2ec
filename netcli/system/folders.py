"""The cache folder, which holds compiled kernels and large encoded tables."""

import os
from pathlib import Path

import platformdirs


def cache_folder() -> Path:
    root = os.environ.get("NETCLI_CACHE_DIR") or platformdirs.user_cache_dir("netcli")
    return Path(root).absolute()
