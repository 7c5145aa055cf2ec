"""These run in Numba's CUDA simulator or, with `NETCLI_TEST_GPU=1`, on a real GPU."""

import pytest

from netcli.backends import load_backend


@pytest.fixture
def cuda():
    return load_backend("cuda")


@pytest.fixture
def all_products_are_large(monkeypatch):
    monkeypatch.setattr("netcli.backends.cuda.lowering.SMALL_PRODUCT", 0)


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
