"""Whatever is done to a checkpoint, a command gives an answer or a clean error."""

import io
import json
import math
import operator
import re
import zipfile
from contextlib import suppress
from functools import reduce

import numpy as np
import pytest
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st

from netcli.checkpoints.checkpoint import CHECKPOINT
from netcli.cli import main
from netcli.errors import InputError
from tests.fuzz import specimens as making
from tests.fuzz.support import campaign
from tests.support import netcli

# Wild weights overflow, and NumPy parses a header as Python.
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning", "ignore:invalid escape")

GONE = "<gone>"
NUMBERS = [
    0,
    1,
    -1,
    2,
    3,
    99,
    10**9,
    2**31,
    10**30,
    10**400,
    0.5,
    1e-320,
    1e300,
    math.nan,
    math.inf,
]
WORDS = ["", "x", "a", "%", "\0", "\ud800", "number", "category", "classes", "labels", "words"]
OTHERS = [GONE, None, True, [], {}, [0], [1, 1], [[]]]


@pytest.fixture(scope="module")
def specimens(tmp_path_factory):
    return making.specimens(tmp_path_factory.mktemp("specimens"))


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("changed") / "changed.npz"


def places(value, above=()):
    """Every path into some JSON. A long list of plain values is represented by its ends."""
    keys = list(value) if isinstance(value, dict) else []
    if isinstance(value, list):
        keys = [i for i, x in enumerate(value) if i in (0, len(value) - 1) or isinstance(x, dict)]
    return [x for key in keys for x in [(*above, key), *places(value[key], (*above, key))]]


def at(meta, place):
    return reduce(operator.getitem, place, meta)


def replacements(old):
    if isinstance(old, list):
        return [old[:-1], old[1:], old[::-1], old + old[-1:], *OTHERS]
    if isinstance(old, dict):
        return [dict(reversed(old.items())), {f"{key}_": x for key, x in old.items()}, *OTHERS]
    return (WORDS if isinstance(old, str) else NUMBERS) + OTHERS


def change(meta, place, value):
    if value == GONE:
        del at(meta, place[:-1])[place[-1]]
    else:
        at(meta, place[:-1])[place[-1]] = json.loads(json.dumps(value))


def assert_ends_cleanly(command, path):
    name, *arguments = map(str, command)
    arguments = [name, str(path), *arguments, "--device", "reference"]
    result = CliRunner().invoke(main, arguments, catch_exceptions=False)
    assert result.exit_code in (0, 2), result.output
    assert "not enough memory" not in result.stderr
    if re.search(r"\bnan\b", result.stdout):
        assert "damaged" in result.stderr, result.output


def read(content, path):
    path.write_bytes(content)
    header, arrays = CHECKPOINT.read(path)
    return header, {name: (x.dtype, x.shape, x.tobytes()) for name, x in arrays.items()}


def packed(specimen, save):
    meta, arrays = specimen.parts()
    save(file := io.BytesIO(), meta=json.dumps(meta), **arrays)
    return file.getvalue()


@pytest.mark.parametrize("kind", making.KINDS)
def test_the_specimens_work(specimens, kind):
    for command in specimens[kind].commands:
        assert "damaged" not in run(command, specimens[kind].path).stderr


@pytest.mark.parametrize("kind", making.KINDS)
@campaign(20)
@given(data=st.data())
def test_changed_meta(specimens, path, kind, data):
    meta, arrays = specimens[kind].parts()
    for _ in range(data.draw(st.integers(1, 2))):
        place = data.draw(st.sampled_from(places(meta)))
        change(meta, place, data.draw(st.sampled_from(replacements(at(meta, place)))))
    np.savez(path, meta=json.dumps(meta), **arrays)
    assert_ends_cleanly(data.draw(st.sampled_from(specimens[kind].commands)), path)


COLUMNS, TARGET = "encoders.inputs.x.columns", "encoders.targets.0"
DAMAGE = [
    ("format_1", "encoders.inputs.columns.2.std", 0),
    ("format_1", "encoders.target.frequencies", [1.0]),
    ("format_1", "encoders.layout.inputs", [99]),
    ("format_2", "encoders.targets.1.std", 0),
    ("format_2", "encoders.targets.1.mean", math.nan),
    ("format_2", "encoders.targets.1.shape", []),
    ("table", "batch_size", 10**9),
    ("table", "spec.train.monitor", "\ud800"),
    ("table", f"{COLUMNS}.1.categories", []),
    ("table", f"{COLUMNS}.2.scaling.knots", [0.0]),
    ("table", f"{COLUMNS}.2.edges", [1, 1, 1, 1]),
    ("table", f"{COLUMNS}.3.std", math.nan),
    ("table", f"{COLUMNS}.5.buckets", 0),
    ("table", f"{COLUMNS}.5.length", 10**9),
    ("table", "encoders.inputs.title.meanings", []),
    ("table", "encoders.inputs.title.shape", [10**9]),
    ("table", "encoders.layout.inputs.x", GONE),
    ("table", f"{TARGET}.positive", 2),
    ("table", f"{TARGET}.classes", ["a", "a"]),
    ("labels", "encoders.layout.width", 10**9),
    ("image", "encoders.inputs.x.shape", [10**4, 10**4, 3]),
    ("image", "encoders.inputs.x.shape", [4, 4, 2]),
    ("image", "encoders.inputs.x.std", [1, 2]),
    ("image", "encoders.inputs.x.divisor", 0),
    ("text", "encoders.text.vocabulary", []),
    ("text", "encoders.text.context", 10**9),
    ("series", "encoders.window.stride", 0),
    ("series", "encoders.window.horizons", [1, 10**9]),
    ("series", "encoders.inputs.x.known", [99]),
]


def saved_with(specimen, path, changes):
    meta, arrays = specimen.parts()
    for place, value in changes.items():
        change(meta, [int(key) if key.isdigit() else key for key in place.split(".")], value)
    np.savez(path, meta=json.dumps(meta), **arrays)
    return path


def run(command, path, status=0):
    return netcli(command[0], path, *command[1:], "--device", "reference", status=status)


@pytest.mark.parametrize(("kind", "place", "value"), DAMAGE, ids=ascii)
def test_an_inconsistent_checkpoint_is_called_damaged(specimens, path, kind, place, value):
    saved_with(specimen := specimens[kind], path, {place: value})
    assert "this checkpoint is damaged" in run(specimen.commands[0], path, status=2).stderr


def test_a_giant_context_is_refused_though_the_config_agrees(specimens, path):
    sizes = dict.fromkeys(["spec.data.context", "encoders.text.context"], 10**9)
    shapes = {place: [10**9] for place in ("encoders.inputs.x.shape", f"{TARGET}.shape")}
    saved_with(specimens["text"], path, sizes | shapes)
    assert "this checkpoint is damaged" in run(["generate"], path, status=2).stderr


def test_encoders_must_fit_the_runs_own_rows(specimens, path):
    saved_with(specimens["image"], path, {f"{TARGET}.name": "other"})
    assert "this checkpoint is damaged" in run(["eval"], path, status=2).stderr


def test_a_giant_batch_that_the_config_agrees_with_changes_no_score(specimens, path):
    specimen, sizes = specimens["labels"], ("batch_size", "spec.train.batch_size")
    saved_with(specimen, path, dict.fromkeys(sizes, 10**12))
    assert run(["eval"], path).stdout == run(["eval"], specimen.path).stdout


@pytest.mark.parametrize("kind", ["text", "generative"])
def test_outputs_that_overflow_are_never_silent(specimens, path, kind):
    meta, arrays = specimens[kind].parts()
    huge = {n: np.full_like(x, 3e38) for n, x in arrays.items() if x.dtype.kind == "f"}
    np.savez(path, meta=json.dumps(meta), **arrays | huge)
    for command in specimens[kind].commands:
        status = 2 if command[0] == "generate" else 0
        assert "or the checkpoint is damaged" in run(command, path, status).stderr


ARRAY_CHANGES = st.one_of(
    st.sampled_from([np.ravel, np.transpose, np.asfortranarray, np.sum, lambda x: x[:0]]),
    st.sampled_from([">f4", "f2", "f8", "i4", "c8", "?", "U3", "S3", "O", "f4,f4"]).map(
        lambda dtype: lambda x: x.astype(dtype)
    ),
    st.floats(width=32).map(lambda value: lambda x: np.full_like(x, value)),
)


@campaign(40)
@given(kind=st.sampled_from(making.KINDS), altered=ARRAY_CHANGES, data=st.data())
def test_changed_arrays(specimens, path, kind, altered, data):
    meta, arrays = specimens[kind].parts()
    weights = [name for name in arrays if name.startswith("weights/")]
    for name in data.draw(st.lists(st.sampled_from(weights), min_size=1, unique=True)):
        arrays[name] = altered(arrays[name])
    np.savez(path, meta=json.dumps(meta), **arrays)
    assert_ends_cleanly(data.draw(st.sampled_from(specimens[kind].commands)), path)


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
@campaign(80)
@given(kind=st.sampled_from(making.KINDS), data=st.data())
def test_changed_bytes_are_refused_or_harmless(specimens, path, save, kind, data):
    content = bytearray(whole := packed(specimens[kind], save))
    structure = [found.start() for found in re.finditer(b"PK|\x93NUMPY", whole)]
    for _ in range(data.draw(st.integers(1, 3))):
        start = data.draw(st.sampled_from(structure) | st.integers(0, len(whole)))
        start += data.draw(st.integers(0, 70))
        new = data.draw(st.binary(max_size=4) | st.just(b"\xff" * 4))
        content[start : start + data.draw(st.just(len(new)) | st.integers(0, 8))] = new
    expected = read(whole, path)
    with suppress(InputError):
        assert read(content, path) == expected


@campaign(80)
@given(
    start=st.integers(0, 127), length=st.integers(0, 6), new=st.text("(),'-019<>|fOUVL{}[]#\\\n")
)
def test_a_changed_array_header_with_a_true_crc(path, start, length, new):
    with zipfile.ZipFile(path, "w") as archive:
        for name, array in {"meta": '{"format_version": 2}', "a": np.ones((2, 3), "f4")}.items():
            np.save(file := io.BytesIO(), array)
            content = bytearray(file.getvalue())
            if name == "a":
                content[start : start + length] = new.encode()
                content[8:10] = (len(content) - 34).to_bytes(2, "little")
            archive.writestr(f"{name}.npy", content)
    with suppress(InputError):
        assert CHECKPOINT.read(path)[1]["a"].nbytes <= len(content)


@pytest.fixture(scope="module")
def tiny():
    CHECKPOINT.write(file := io.BytesIO(), '{"format_version": 2}', {"a": np.ones(2)})
    return file.getvalue()


def test_every_truncation_is_called_cut_short(tiny, path):
    for length in range(len(tiny)):
        with pytest.raises(InputError, match="this checkpoint is cut short: "):
            read(tiny[:length], path)


def test_no_flipped_bit_changes_or_hides_an_array(tiny, path):
    expected = read(tiny, path)
    # The CRC treats all bits of a member alike, so each of their bytes gets one flip.
    directory = 8 * tiny.index(b"PK\1\2")
    for bit in (*range(0, directory, 7), *range(directory, 8 * len(tiny))):
        flipped = bytearray(tiny)
        flipped[bit // 8] ^= 1 << bit % 8
        with suppress(InputError):
            assert read(flipped, path) == expected
