import os
from pathlib import Path

import pytest

from netcli.backends import load_backend

# One cache for every test process, kept between runs, and apart from the user's own.
os.environ.setdefault("NETCLI_CACHE_DIR", str(Path(__file__).parents[1] / ".pytest_cache/kernels"))


@pytest.fixture(scope="session")
def cpu():
    return load_backend("cpu")


@pytest.fixture(scope="session")
def reference():
    return load_backend("reference")


@pytest.fixture(scope="session", params=["reference", "cpu"])
def backend(request):
    return load_backend(request.param)
