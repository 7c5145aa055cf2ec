import pytest

from tests.reliability.support import IMAGES
from tests.support import netcli


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def images(tmp_path_factory):
    (config := tmp_path_factory.mktemp("config") / "images.yaml").write_text(IMAGES)
    return config


@pytest.fixture(scope="session")
def uninterrupted_run(images, tmp_path_factory):
    """A compiled run that was never interrupted, to compare others with."""
    netcli("train", images, "--out", run := tmp_path_factory.mktemp("unbroken") / "run")
    return run
