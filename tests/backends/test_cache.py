import shutil

import pytest

from netcli.backends.cpu.cache import load
from tests.support import in_new_process

SCRIPT = """
import numpy as np
from netcli import ops
from netcli.backends import load_backend
from netcli.graph import Program, variable

x = variable("x", (3,), "float32")
(executable,) = load_backend("cpu").compile([Program([x * x + 1])])
print(executable.run({"x": np.float32([1, 2, 3])})[0].tolist())
"""


def run(cache):
    assert in_new_process("-c", SCRIPT, NETCLI_CACHE_DIR=cache) == "[2.0, 5.0, 10.0]\n"


@pytest.fixture(scope="module")
def filled(tmp_path_factory):
    run(cache := tmp_path_factory.mktemp("cache"))
    return cache


def test_a_second_process_compiles_nothing(filled):
    def stamps():
        return {path: path.stat().st_mtime_ns for path in filled.rglob("*.nb?")}

    before = stamps()
    run(filled)
    assert len(before) == 6  # an index and the code, for the runner's two parts and one kernel
    assert stamps() == before


@pytest.mark.parametrize("pattern", ["*.nbc", "*.*"])
def test_files_cut_in_half_are_compiled_again(pattern, filled, tmp_path):
    cache = shutil.copytree(filled, tmp_path / "cache")
    for path in cache.rglob(pattern):
        path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    run(cache)


def test_a_cache_that_cannot_be_written_is_done_without(tmp_path):
    (tmp_path / "file").touch()
    run(tmp_path / "file" / "cache")


def test_ctrl_c_is_not_lost_in_code_that_swallows_it(tmp_path):
    path = tmp_path / "kernel_interrupted.py"
    path.write_text(
        "import contextlib, signal\n"
        "with contextlib.suppress(KeyboardInterrupt):\n"
        "    signal.raise_signal(signal.SIGINT)\n"
    )
    with pytest.raises(KeyboardInterrupt):
        load(path)
