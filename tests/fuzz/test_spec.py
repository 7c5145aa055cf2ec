"""Whatever a config says, it is built or refused, and what it resolves to can be read again."""

import copy

import pytest
from hypothesis import given
from hypothesis import strategies as st

from netcli.errors import InputError
from netcli.training.project import Project
from tests.fuzz import configs
from tests.fuzz.configs import awkward, outcome, written
from tests.fuzz.support import campaign
from tests.support import ROOT, config_file, netcli

PATHS = sorted((ROOT / "configs").glob("*.yaml"))
SHIPPED = [configs.shrunken(path) for path in PATHS]
SYNTAX = [
    *"{}[],:-?&*!|>'\"%@`#\\ \t\r\n\0\x85\ufeff",
    *("&a ", "*a", "<<: ", "<<: *a", "!!str ", "---\n", "...\n", "? ", ": ", "- ", "%YAML 1.1\n"),
    *('"\\x', '"\\ud800"', '"\\U00110000"', '"\\UFFFFFFFF"', "f(a, b)", "1e999", "$width"),
]


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def locations(value, location=()):
    children = value if isinstance(value, dict) else range(len(value))
    for key in children:
        yield (*location, key)
        if isinstance(value[key], dict | list):
            yield from locations(value[key], (*location, key))


def at(value, location):
    return at(value[location[0]], location[1:]) if location else value


@st.composite
def mutants(draw):
    """A shipped config with one part replaced, removed, renamed or copied from elsewhere."""
    config = copy.deepcopy(draw(st.sampled_from(SHIPPED)))
    somewhere = st.sampled_from(list(locations(config)))
    *owner, key = draw(somewhere)
    holder = at(config, owner)
    match draw(st.sampled_from(["replace", "replace", "copy", "remove", "rename"])):
        case "replace":
            holder[key] = draw(awkward.filter(lambda value: value != 1000))  # too slow a `repeat`
        case "copy":
            holder[key] = copy.deepcopy(at(config, draw(somewhere)))
        case "rename" if isinstance(holder, dict):
            holder[draw(st.sampled_from(configs.AWKWARD_TEXTS))] = holder.pop(key)
        case _:
            del holder[key]
    return config


@st.composite
def damaged_files(draw):
    text = draw(st.sampled_from(PATHS)).read_text()
    for _ in range(draw(st.integers(1, 3))):
        start = draw(st.integers(0, len(text)))
        text = (
            text[:start] + draw(st.sampled_from(SYNTAX)) + text[start + draw(st.integers(0, 3)) :]
        )
    return text.encode(draw(st.sampled_from(["utf-8", "utf-16"])))


@st.composite
def assignments(draw, config):
    words = st.sampled_from([*configs.AWKWARD_TEXTS, "0", "-1", "units", "lr", "path", "'a.b'"])
    key = [*draw(st.sampled_from(list(locations(config)))), *draw(st.lists(words, max_size=2))]
    value = draw(awkward.map(written) | st.sampled_from([*SYNTAX, *configs.AWKWARD_TEXTS]))
    return f"{'.'.join(map(str, key))}={value}"


@pytest.mark.parametrize("config", SHIPPED, ids=[path.stem for path in PATHS])
def test_a_shipped_config_builds_before_it_is_mutated(config):
    assert isinstance(outcome(written(config)), Project)


@campaign(150)
@given(st.binary() | st.lists(st.sampled_from([*SYNTAX, "a", "data"])).map("".join))
def test_any_file(content):
    assert isinstance(outcome(content), InputError)


@campaign(80)
@given(damaged_files())
def test_a_damaged_file(content):
    outcome(content, builds=False)


@campaign(50)
@given(mutants())
def test_a_mutated_config(config):
    outcome(written(config))


@campaign(80)
@given(configs.configs)
def test_a_drawn_config(config):
    outcome(written(config))


@campaign(80)
@given(st.sampled_from(SHIPPED), st.data())
def test_overrides(config, data):
    overrides = data.draw(st.lists(assignments(config), min_size=1, max_size=2))
    outcome(written(config), *overrides, builds=False)


DATA = "data: {train: {random: {rows: 12, shape: [4, 4]}}}\n"


@pytest.mark.parametrize(
    ("text", "overrides", "words"),
    [
        (r'seed: "\U00110000"', [], "this code is out of range"),
        (r'seed: "\UFFFFFFFF"', [], "this code is out of range"),
        (r'train: {optimizer: "\ud83d\ude00"}', [], "only half a character"),
        (r'"\ud800": 1', [], "only half a character"),
        ("", ["data.columns.caf\udce9=text"], "not UTF-8 text"),
        ("", ["data.columns.<<=text"], "cannot be a key"),
        ("model: [global_average_pool: {mask: 0}, head]", [], "mask must be an array"),
        ("model: [lstm: {units: 2, mask: [_]}, head]", [], "mask must be an array"),
        ("model: [{dense: 4, as: a}, head: {tie: 'a, a'}]", [], "`tie` names one embedding"),
        ("model: [leaky_relu: steep]", [], "`negative_slope` must be a number"),
        ("networks: {\ufb01: [relu]}\nmodel: [expr: \ufb01(x)]", [], "no op or network `fi`"),
    ],
)
def test_a_fault_that_fuzzing_found_is_refused(text, overrides, words):
    options = [word for each in overrides for word in ("--set", each)]
    assert words in netcli("check", config_file(DATA + text), *options, status=2).stderr


@pytest.mark.parametrize(
    "text",
    [
        DATA + "model: [elu: 1e999, clip: [0, 1e999], flatten, head]",
        r'data: {train: rows.csv, target: label, missing: ["\x85"]}',
    ],
)
def test_an_awkward_value_survives_resolving(text):
    assert isinstance(outcome(text), Project)
