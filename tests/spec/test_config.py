from pathlib import Path

import pytest

from netcli.documents.document import as_yaml
from netcli.errors import InputError
from netcli.spec import load_config

DATA = "data: {train: rows.csv, target: y}\n"


@pytest.fixture
def load(tmp_path):
    def load(text, *overrides, encoding="utf-8"):
        path = tmp_path / "config.yaml"
        path.write_bytes(text.encode(encoding))
        return load_config(path, overrides)

    return load


@pytest.fixture
def problems(load):
    def problems(*arguments):
        with pytest.raises(InputError) as caught:
            load(*arguments)
        return caught.value.problems

    return problems


def test_released_defaults(load, tmp_path):
    resolved = load(DATA + "model: [dense: 4, conv2d: 2, max_pool2d, dropout, head]").resolved()
    start = {"bias": True, "init": "glorot_uniform"}
    assert resolved["model"] == [
        {"dense": {"units": 4, "activation": "identity", **start}},
        {
            "conv2d": {
                "filters": 2,
                "kernel": 3,
                "stride": 1,
                "padding": "valid",
                "activation": "identity",
                **start,
                "dilation": 1,
                "groups": 1,
            }
        },
        {"max_pool2d": {"size": 2, "stride": None, "padding": "valid"}},
        {"dropout": {"rate": 0.5}},
        {"head": {"target": None, "weight": 1, "loss": None, "tie": None, **start}},
    ]
    adam = {"lr": 0.001, "beta1": 0.9, "beta2": 0.999, "epsilon": 1e-8, "amsgrad": False}
    assert (resolved["train"]["optimizer"], resolved["train"]["batch_size"]) == ({"adam": adam}, 32)
    assert (resolved["seed"], resolved["dtype"]) == (0, "float32")
    assert resolved["data"]["root"] == tmp_path.as_posix()
    assert [load(DATA).spec.train.total_steps(steps) for steps in (7, 500)] == [1001, 5000]


def test_scientific_notation_is_a_number(load):
    written = load(DATA + "train: {optimizer: {adam: {lr: 1e-3}}, steps: 1e3}").spec.train
    given = load(DATA, "train.optimizer.adam.lr=1e-3").spec.train
    assert written.optimizer.arguments["lr"] == given.optimizer.arguments["lr"] == 0.001
    assert written.steps == 1000


def test_names_and_labels_keep_their_text(load):
    text = """
data:
  train: {path: a.csv, labels: {010: 1.50, no: true, x: 1e3}}
  target: yes
  ignore: [no, on, 3, "3", 007]
"""
    data = load(text).spec.data
    assert (data.target, data.ignore) == ("yes", ("no", "on", 3, "3", "007"))
    assert data.train.labels == {"010": "1.50", "no": "true", "x": "1e3"}
    assert load(as_yaml(load(text).resolved())).resolved() == load(text).resolved()


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_config_saved_on_windows(encoding, load):
    text = DATA + "model:\n  - dense: 3\n"
    assert load(text.replace("\n", "\r\n"), encoding=encoding).resolved() == load(text).resolved()


def test_anchors_and_merges(load, problems):
    text = DATA + "model: [dense: &wide {units: 9, activation: relu}, dense: {<<: *wide, units: 4}]"
    assert (
        load(text).resolved()
        == load(
            DATA
            + "model: [dense: {units: 9, activation: relu}, dense: {units: 4, activation: relu}]"
        ).resolved()
    )
    assert len(problems(DATA + "model: [&one {dense: 0}, *one, *one]")) == 1


def test_invalid_utf8_is_reported_with_its_position(load):
    with pytest.raises(InputError, match=r"config\.yaml:2: this is not UTF-8"):
        load(DATA + "seed: 1  # café au lait\n", encoding="latin-1")


def test_all_errors_come_at_once_each_with_its_place(problems):
    found = problems(DATA + "model:\n  - dense: {unit: 8}\ntrain: {epocs: 3}\nseed: 1\nseed: 2\n")
    assert [(p.place.line, p.place.column, p.message, p.help) for p in found] == [
        (3, 13, "dense has no argument `unit`", "did you mean `units`?"),
        (4, 9, "train has no key `epocs`", "did you mean `epochs`?"),
        (6, 1, "`seed` is given twice", "keep one of the two, or merge them"),
    ]


@pytest.mark.parametrize(
    ("text", "column", "words"),
    [
        ("model: [dens: 3]", 9, "no layer `dens` | did you mean `dense`?"),
        ("model: [dense]", 9, "dense needs `units`"),
        ("model: [dense: wide]", 16, "`units` must be a whole number, but is `wide`"),
        ("model: [dense: true]", 16, "`units` must be a whole number"),
        ("model: [dense: 0]", 16, "`units` must be above 0"),
        ("model: [dense: {units: 2, activation: rellu}]", 39, "did you mean `relu`?"),
        ("model: [{dense: 2, activation: relu}]", 20, "arguments go inside"),
        ("model: [{dense: 2, relu: {}}]", 20, "its own line"),
        ("model: [{dense: 2, repeat: 0}]", 20, "`repeat` must be"),
        ("model: [{dense: 2, repeat: 999999999}]", 28, "at most 10,000 layers"),
        ("model: [relu: 2]", 9, "relu takes no arguments"),
        ("model: [dropout: 1.5]", 18, "`rate` must be below 1"),
        ("model: [conv2d: {filters: 2, kernel: [3, 0]}]", 38, "`kernel` must be above 0"),
        ("model: [conv2d: {filters: 2, padding: sane}]", 39, "did you mean `same`?"),
        ("model: [dense: 99999999999]", 16, "at most 10,000,000"),
        ("model: [max_pool2d: 0]", 21, "`size` must be above 0, but"),
        ("model: [conv2d: {filters: 1, kernel_size: 3}]", 30, "did you mean `kernel`?"),
        ("model: {dense: 3}", 8, "start each item's line with `- `"),
        ("epochs: 3", 1, "goes under `train`"),
        ("train: {target: y}", 9, "goes under `data`"),
        ("train: {learning_rate: 1}", 9, "--set train.optimizer.adam.lr="),
        ("train: {optimizer: {lr: 1}}", 21, "as in `adam: {lr: ...}`"),
        ("train: epochs:3", 8, "a space after each colon"),
        ("train: {<<: 3}", 9, "merges a mapping"),
        ("train: &a {<<: *a}", 12, "merges itself"),
        ("---", 1, "one YAML document"),
        ("model: [7]", 9, "expected the name of a layer"),
        ("model: relu", 8, "`model` must be a list"),
        ("train: {epochs: 2, steps: 3}", 20, "both set the length"),
        ("train: {epochs: 2, epochs: 3}", 20, "given twice"),
        ("train: {optimizer: adma}", 20, "did you mean `adam`?"),
        ("train: {optimizer: {adam: {lr: .inf}}}", 32, "`lr` must be a number"),
        ("loss: crossentropy", 7, "did you mean `cross_entropy`?"),
        ("seed: !!python/name:os.system 1", 7, "tags are not allowed"),
        ("seed: [1", 9, "not valid YAML"),
    ],
)
def test_an_error_gives_its_column_and_cause(text, column, words, problems):
    (problem,) = problems(DATA + text)
    assert (problem.place.line, problem.place.column, problem.place.text) == (2, column, text)
    assert words in f"{problem.message} | {problem.help}"


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "the config must be a mapping"),
        ("model: [head]", "the config needs `data`"),
        ("data: {train: a.csv, test: 1.5}", "a fraction of the rows"),
        ("a: " + "[" * 5000 + "]" * 5000, "nested more than 50 deep"),
        ("a: &a [*a]", "nested more than 50 deep"),
        (
            "a0: &a0 [1]\n" + "".join(f"a{i + 1}: &a{i + 1} [*a{i}, *a{i}]\n" for i in range(40)),
            "100,000 values",
        ),
        ("#" * 1_000_001, "at most 1,000,000 bytes"),
    ],
    ids=range(7),
)
def test_an_invalid_file_is_rejected(text, words, problems):
    assert words in problems(text)[0].message


def test_set_reaches_into_lists_and_short_forms(load):
    config = load(
        DATA + "model: [dense: 4, dropout, head]\ntrain: {epochs: 5, optimizer: sgd}",
        "model.0.dense.activation=relu",
        "model.-2.dropout.rate=0.1",
        "train.optimizer.sgd.momentum=0.9",
        "train.steps=7",
        'data.train.labels."a.b"=c',
    )
    spec, (dense, dropout, _) = config.spec, config.architecture.model
    assert dense.action.call.arguments.items() >= {"units": 4, "activation": "relu"}.items()
    assert dropout.action.call.arguments == {"rate": 0.1}
    assert spec.train.optimizer.arguments == {"lr": 0.01, "momentum": 0.9, "nesterov": False}
    assert (spec.train.epochs, spec.train.steps) == (None, 7)
    assert (spec.data.train.path, spec.data.train.labels) == (Path("rows.csv"), {"a.b": "c"})


def test_a_path_from_the_command_line_is_relative_to_the_working_folder(load):
    assert load(DATA, "data.test=new.csv").spec.data.test.path == Path.cwd() / "new.csv"


@pytest.mark.parametrize(
    ("assignment", "column", "words"),
    [
        ("train.epocs=3", 7, "no key `epocs`"),
        ("train.epochs=many", 14, "a whole number"),
        ("model.5.dense=3", 7, "no item `5`"),
        ("train.epochs", 1, "KEY=VALUE"),
        ("seed=[", 6, "not valid YAML"),
    ],
)
def test_an_error_in_set_gives_its_column(assignment, column, words, problems):
    (problem,) = problems(DATA + "model: [head]", assignment)
    assert (problem.place.file, problem.place.column) == ("--set", column)
    assert words in problem.message
