"""An untrusted config or checkpoint runs no code, and writes only to the output paths."""

import json
import pickle
import socketserver
import threading
import zipfile
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import yaml

from netcli.api.saving import load_graph
from netcli.backends.cpu.target import cpu_target
from netcli.compiler.plan import make_plan
from netcli.errors import InputError
from netcli.spec import load_config
from netcli.training.project import Project
from tests.support import ROOT, config_file, in_new_process, netcli, posix_only

RELEASED, PENGUINS = ROOT / "tests/training/format_1.npz", ROOT / "data/penguins.csv"
REFERENCE = ["--device", "reference"]
CODE = "open('marker', 'w')"
NAMES = [f"zq'+str({CODE})+'", f'zq"""\n{CODE}\n#', "../../zq/marker", f"zq{{{CODE}}}"]


@pytest.fixture(autouse=True)
def _leaves_no_marker(tmp_path, monkeypatch):
    (folder := tmp_path / "above/above/work").mkdir(parents=True)
    monkeypatch.chdir(folder)
    yield
    assert not list(tmp_path.rglob("marker*"))


class Payload:
    def __reduce__(self):
        return open, ("marker", "w")


def test_the_payload_would_leave_a_marker():
    pickle.loads(pickle.dumps(Payload())).close()
    Path("marker").unlink()


def modified_checkpoint(**changes):
    """Write a released checkpoint with some arrays or config sections replaced."""
    with np.load(RELEASED) as checkpoint:
        arrays = dict(checkpoint)
    meta = json.loads(str(arrays["meta"]))
    meta["spec"] |= changes.pop("spec", {})
    np.savez("strange.npz", **arrays | {"meta": json.dumps(meta)} | changes)
    return "strange.npz"


def config(**sections):
    usual = {"data": {"train": str(PENGUINS), "target": "species"}, "model": ["head"]}
    return config_file(yaml.safe_dump(usual | {"train": {"steps": 1}} | sections))


def test_nothing_is_unpickled():
    objects = np.array([Payload()])
    for name in "meta", "weights/head_1/bias", "unused":
        result = netcli("predict", modified_checkpoint(**{name: objects}), PENGUINS, status=2)
        assert "Python objects" in result.stderr
    np.savez("graph.npz", graph=objects)
    with pytest.raises(InputError, match="Python objects"):
        load_graph("graph.npz")
    np.save("rows.npy", objects)
    np.savez("rows.npz", x=objects, y=objects)
    for name in "rows.npy", "rows.npz":
        assert "Python objects" in netcli("check", config(data={"train": name}), status=2).stderr
    for name in "pickle.npz", "pickle.npy", "pickle.pkl":
        Path(name).write_bytes(pickle.dumps(Payload()))
        netcli("eval", name, status=2)
        netcli("check", config(data={"train": name}), status=2)


@pytest.mark.parametrize(
    "value",
    [
        "!!python/object/apply:builtins.open [marker, w]",
        "!!python/object/new:io.FileIO [marker, w]",
        "!<tag:yaml.org,2002:python/object/apply:os.mkdir> [marker]",
        "!!python/name:os.mkdir ''",
    ],
)
def test_yaml_tags_are_refused(value):
    for arguments in (
        ["check", config(), "--set", f"seed={value}"],
        ["check", config_file(f"{Path('config.yaml').read_text()}seed: {value}", "tagged.yaml")],
        ["predict", RELEASED, f"{{path: {value}}}"],
    ):
        assert "tag" in netcli(*arguments, status=2).stderr.splitlines()[0]


@pytest.mark.parametrize(
    "formula",
    [
        CODE,
        f"eval({CODE!r})",
        "__import__('os').mkdir('marker')",
        f"(lambda: {CODE})()",
        f"[{CODE} for each in [1]]",
        f'f"{{{CODE}}}"',
        f"(each := {CODE})",
        f"x[{CODE}]",
        f"sum(x, axis={CODE})",
        "x.__class__.__init__.__globals__['__builtins__']['open']('marker', 'w')",
        "x.op.reference",
        "exp.reference(x)",
        "import os; os.mkdir('marker')",
    ],
)
def test_a_formula_is_never_executed(formula):
    block = {"args": {"n": 1}, "layers": [{"dense": f"$n * {formula}"}]}
    for sections in (
        {"model": [{"expr": formula}, "head"]},
        {"loss": formula},
        {"blocks": {"part": block}, "model": ["part", "head"]},
    ):
        netcli("check", config(**sections), status=2)
        netcli("predict", modified_checkpoint(spec=sections), PENGUINS, *REFERENCE, status=2)


@pytest.mark.parametrize("name", NAMES)
def test_code_cannot_name_a_layer_or_an_input(name):
    data = {"train": str(PENGUINS), "target": "species", "inputs": {name: ["island"]}}
    for sections in (
        {"model": [{"dense": 2, "as": name}, "head"]},
        {"blocks": {name: {"layers": ["relu"]}}, "model": [name, "head"]},
        {"networks": {name: ["relu"]}, "model": [name, "head"]},
        {"data": data},
    ):
        assert "name" in netcli("check", config(**sections), status=2).stderr


def config_with_odd_names():
    """Write a config in which every user-chosen name contains `zq`, and code where allowed."""
    rows = range(24)
    words = [NAMES[row % len(NAMES)] for row in rows]
    cells = [[row / 7 for row in rows], words, words[::-1], [row**1.5 for row in rows]]
    pl.DataFrame(dict(zip(NAMES, cells, strict=True))).write_csv("zq.csv")
    return config(
        data={"train": "zq.csv", "target": NAMES[2:], "inputs": {"zq_input": [NAMES[1]]}},
        blocks={"zq_block": {"layers": [{"dense": 4, "as": "zq_inner"}]}},
        networks={"zq_network": ["tanh", {"dense": 3}]},
        model=[
            {"concat": {}, "from": ["x", "zq_input"]},
            "zq_block",
            {"expr": "zq_network(_)", "as": "zq_layer"},
            *({"head": {"target": name}, "from": "zq_layer"} for name in NAMES[2:]),
        ],
    )


def test_no_name_reaches_generated_source():
    project = Project.load(load_config(Path(config_with_odd_names())))
    model, rows = project.model, project.dataset.train
    for built in project.training, model.scoring_program(rows, 4), model.prediction_program(4):
        kernels = make_plan(built.program, cpu_target()).distinct_kernels
        source = "\n".join(kernel.code.source for kernel in kernels)
        assert "def " in source
        assert "zq" not in source


AUDITED = """
import json, os, sys

CHANGES = {"os.mkdir": 1, "os.remove": 1, "os.rmdir": 1, "os.rename": 2, "os.link": 2,
           "os.symlink": 2, "os.truncate": 1, "os.chmod": 1}
ESCAPES = ("subprocess.", "os.system", "os.exec", "os.posix_spawn", "socket.", "pickle.")
written, escapes = set(), set()

def audit(event, arguments):
    is_writing = event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR | os.O_CREAT)
    paths = arguments[: 1 if is_writing else CHANGES.get(event, 0)]
    written.update(os.path.abspath(path) for path in paths if not isinstance(path, int))
    if event.startswith(ESCAPES):
        escapes.add(f"{event} {arguments}")

sys.addaudithook(audit)
from tests.support import netcli

for command in json.loads(sys.argv[1]):
    netcli(*command, "--device", "reference")
print(json.dumps([sorted(written), sorted(escapes)]))
"""


@posix_only  # on Windows, `platform.uname` asks for the host's name and runs `ver`
def test_commands_write_only_to_their_output_paths(tmp_path):
    Path("text.txt").write_text("\n".join(NAMES) * 4)
    text = "data: {train: text.txt, context: 4}\nmodel: [embedding: 2, head]\ntrain: {steps: 1}"
    with zipfile.ZipFile(modified_checkpoint(), "a") as archive:
        for name in "../marker.npy", f"{tmp_path}/marker.npy":
            archive.writestr(name, archive.read("meta.npy"))
    Path("out").mkdir()
    (temporary := tmp_path / "temporary").mkdir()
    commands = [
        ["train", config_with_odd_names(), "--out", "table"],
        ["eval", "table"],
        ["predict", "table", "zq.csv", "-o", "out/rows.csv"],
        ["predict", "table", "zq.csv", "-o", "out/rows.npz"],
        ["eval", "strange.npz", "--data", str(PENGUINS)],
        ["train", config_file(text, "text.yaml"), "--out", "text"],
        ["generate", "text", "--length", 3, "-o", "out/text.txt"],
    ]
    folders = {"TMPDIR": temporary, "NETCLI_CACHE_DIR": tmp_path / "cache"}
    printed = in_new_process("-B", "-c", AUDITED, json.dumps(commands), PYTHONPATH=ROOT, **folders)
    written, escapes = json.loads(printed)
    allowed = [*folders.values(), *(Path.cwd() / name for name in ("table", "text", "out"))]
    assert str(Path.cwd() / "out/text.txt") in written
    assert [path for path in written if not any(map(Path(path).is_relative_to, allowed))] == []
    assert escapes == []
    assert sorted(path.name for path in Path("out").iterdir()) == [
        "rows.csv",
        "rows.npz",
        "text.txt",
    ]


@pytest.fixture
def address():
    """The URL of a local server. The test fails if anything connects to it."""
    visits = []
    with socketserver.TCPServer(("127.0.0.1", 0), lambda *visit: visits.append(visit)) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield f"http://127.0.0.1:{server.server_address[1]}"
        server.shutdown()
    assert not visits


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
@posix_only
def test_a_url_is_treated_as_a_local_path(address, suffix):
    data = {"root": ".", "train": str(PENGUINS), "target": "species"}
    url = f"{address}/rows.{suffix}"
    commands = [
        ["check", config(data=data | {"test": url})],
        ["eval", modified_checkpoint(spec={"data": data | {"test": url}}), *REFERENCE],
        ["predict", RELEASED, url, *REFERENCE],
    ]
    for command in commands:
        assert "does not exist" in netcli(*command, status=2).stderr
    (local := Path(url).absolute()).parent.mkdir(parents=True)
    getattr(pl.read_csv(PENGUINS, null_values="NA"), f"write_{suffix}")(local)
    for command in commands:
        netcli(*command)


@posix_only
def test_a_path_that_polars_would_read_as_a_url_is_local_too():
    Path("file:").mkdir()
    pl.read_csv(PENGUINS, null_values="NA").write_parquet(Path.cwd() / "file:/rows.parquet")
    netcli("predict", RELEASED, "file:/rows.parquet", *REFERENCE)
