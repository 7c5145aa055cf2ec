"""Whatever happens to the kernel cache, `netcli train` gives the same weights."""

import os
import resource
import shutil
import subprocess
import sys
import time

import numpy as np
import pytest

from netcli.backends.pruning import MAX_BYTES
from tests.reliability.support import drop_root_override
from tests.support import netcli, saved_arrays

CONFIG = """
data: {train: rows.csv, target: y}
model:  # for one large kernel
  - dense: 1
  - expr: tanh(_) + erf(_) + sin(_) + log1p(_ * _) + erf(2 * _) * cos(_) + atan(_)
      + sin(2 * _) + cos(3 * _) + sin(4 * _) + cos(5 * _) + sin(6 * _) + cos(7 * _)
train: {epochs: 2, batch_size: 8, optimizer: {sgd: 0.1}}
"""
ROWS = "a,b,y\n" + "".join(f"{i % 7 / 3},{i % 11 / 5},{i % 7 - i % 11 / 3}\n" for i in range(40))
# With this, Numba prints whatever it compiles.
DUMP_CODE, COMPILED = {"NUMBA_DUMP_OPTIMIZED": "1"}, "define void @kernel_"


class Training:
    """A running `netcli train`, with the reference run that it must match."""

    def __init__(self, reference_run, cache, out, threads=1, before=None, **environment):
        self.reference_run, self.out = reference_run, out
        arguments = [
            "train",
            reference_run.parent / "config.yaml",
            "--out",
            out,
            "--threads",
            str(threads),
        ]
        self.process = subprocess.Popen(
            [sys.executable, "-m", "netcli", *arguments],
            env=os.environ | {"NETCLI_CACHE_DIR": str(cache)} | environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            preexec_fn=before,
        )

    def check(self):
        """Wait for the command, check its weights, and return its output."""
        printed, _ = self.process.communicate()
        assert self.process.returncode == 0, printed
        np.testing.assert_equal(
            *(saved_arrays(run / "last.npz") for run in (self.out, self.reference_run))
        )
        return printed


@pytest.fixture(scope="module")
def reference_run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("lone")
    (folder / "rows.csv").write_text(ROWS)
    (folder / "config.yaml").write_text(CONFIG)
    netcli("train", folder / "config.yaml", "--out", folder / "run", "--threads", 1)
    return folder / "run"


@pytest.fixture(scope="module")
def filled(reference_run, tmp_path_factory):
    """A cache that was empty until four runs shared it."""
    folder = tmp_path_factory.mktemp("shared")
    for training in [Training(reference_run, folder / "cache", folder / name) for name in "abcd"]:
        training.check()
    return folder / "cache"


@pytest.fixture
def cache(filled, tmp_path):
    """A copy, with another path and new times."""
    return shutil.copytree(filled, tmp_path / "cache", copy_function=shutil.copyfile)


@pytest.fixture
def start(reference_run, cache, tmp_path):
    return lambda **options: Training(reference_run, cache, tmp_path / "run", **options)


def kernels(cache):
    """Return the cached kernels, smallest first."""
    return sorted(cache.glob("*/kernel_*.code"), key=lambda path: path.stat().st_size)


def contents(cache):
    return {path: path.read_bytes() for path in cache.rglob("*") if path.is_file()}


def read_only(cache):
    """Make the cache and a home folder read-only, and return the options for a run there."""
    (home := cache.with_name("home")).mkdir()
    for path in [home, cache, *cache.rglob("*")]:
        path.chmod(0o555)
    return {"before": drop_root_override, "HOME": str(home), "XDG_CACHE_HOME": str(home / ".cache")}


def test_after_four_runs_at_once_a_fifth_compiles_nothing(reference_run, filled, tmp_path):
    assert COMPILED not in Training(reference_run, filled, tmp_path / "run", **DUMP_CODE).check()
    assert {path.suffix for path in contents(filled)} == {".code"}


def test_a_copied_read_only_cache_is_used(cache, start):
    assert COMPILED not in start(**read_only(cache), **DUMP_CODE).check()


def test_kernels_missing_from_a_read_only_cache_are_compiled(cache, start):
    for path in kernels(cache)[:2]:
        path.unlink()
    before = contents(cache)
    assert COMPILED in start(**read_only(cache), **DUMP_CODE).check()
    assert contents(cache) == before


def test_damaged_files_are_compiled_again(cache, start):
    def flipped(content):
        code = content.index(b"\x7fELF") + 64  # what follows the object file's header
        return content[:code] + bytes([content[code] ^ 0xFF]) + content[code + 1 :]

    damages = [
        lambda content: b"",
        lambda content: content[: len(content) // 2],
        lambda content: content[:512] + bytes(512) + content[1024:],
        flipped,
    ]
    paths = kernels(cache)[: len(damages)]
    for path, damage in zip(paths, damages, strict=True):
        path.write_bytes(damage(path.read_bytes()))
    before = contents(cache)
    start().check()
    assert {path for path, content in contents(cache).items() if content != before[path]} == {
        *paths
    }


def test_a_run_continues_when_the_cache_disk_is_full(reference_run, cache, start):
    room = max(path.stat().st_size for path in reference_run.iterdir()) + 512
    too_large = [path for path in kernels(cache) if path.stat().st_size > room + 512]
    assert too_large
    for path in too_large:
        path.unlink()
    before = contents(cache)
    start(
        before=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (room, room)),
        PYTHONDONTWRITEBYTECODE="1",  # Python would leave its own files cut short
    ).check()
    assert contents(cache) == before


def test_a_run_continues_when_the_cache_is_deleted_as_it_compiles(cache, start):
    for path in kernels(cache):
        path.unlink()
    training, deletions = start(threads=2), 0
    while training.process.poll() is None:
        if cache.exists() and (deletions or kernels(cache)):
            shutil.rmtree(cache, ignore_errors=True)
            deletions += 1
        time.sleep(0.005)
    training.check()
    assert deletions > 1


def test_a_run_that_compiles_prunes_the_cache(cache, start):
    used = kernels(cache)
    (old := cache / ("0" * 24)).mkdir()
    with (old / f"kernel_{'0' * 24}.code").open("wb") as file:
        file.truncate(MAX_BYTES)  # a sparse file, which takes no disk space
        os.utime(file.name, (0, 0))
    used[0].unlink()
    start().check()
    assert not old.exists()
    assert all(path.exists() for path in used)
