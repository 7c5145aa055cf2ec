"""Columns that give the target away are left out, and those that are merely strong are kept."""

from pathlib import Path

import numpy as np
import pytest

from tests.data.support import load, load_error
from tests.export.support import write_table
from tests.honesty.layouts import features
from tests.support import ROOT, netcli_json

ROWS = 500
RANDOM = np.random.default_rng(0)
OTHERS = features(RANDOM, ROWS, 4)
NOISE, CHANCE = RANDOM.normal(size=ROWS), RANDOM.random(ROWS)
PRICE = (100 + 10 * OTHERS["f0"] + 20 * RANDOM.normal(size=ROWS)).round(2)
KIND = RANDOM.choice(["ant", "bee", "cow"], ROWS)
LEFT = np.where(CHANCE < 0.2, "yes", "no")
RARE = np.where(CHANCE < 0.03, "fraud", "fine")


def flipped(labels, fraction):
    return np.where(np.abs(NOISE) < fraction * 1.25, np.roll(labels, 1), labels)


def role_of(column, target, name="c"):
    write_table("rows.csv", {name: column} | OTHERS | {"y": target})
    return netcli_json("init", "rows.csv")["columns"][0]


@pytest.mark.parametrize(
    ("column", "target", "why"),
    [
        (PRICE * 1.2, PRICE, "a copy"),
        (PRICE + NOISE, PRICE, "near copy"),
        (PRICE * 7 + 5 * NOISE, PRICE, "near copy"),
        (np.exp(PRICE / 15), PRICE, "near copy"),
        (np.where(CHANCE < 0.05, 0, PRICE), PRICE, "near copy"),
        (np.array(list("ABCD"))[np.digitize(PRICE, [85, 100, 115])], PRICE, "bands"),
        (np.where(CHANCE < 0.03, 1e6, 1.2 * PRICE), PRICE, "near copy"),
        (np.where(CHANCE < 0.4, PRICE.astype(str), ""), PRICE, "a copy"),
        (np.strings.add(KIND, (6 * CHANCE).astype(int).astype(str)), KIND, "decides"),
        (flipped(KIND, 0.1), KIND, "near copy"),
        (np.where(flipped(LEFT, 0.03) == "yes", "gone", "here"), LEFT, "near copy"),
        ((LEFT == "yes") + NOISE / 20, LEFT, "decides"),
        (np.where(LEFT == "yes", np.abs(NOISE) + 1, 0), LEFT, "decides"),
        (np.where(LEFT == "yes", "2024-01-31", ""), LEFT, "filled only"),
        (np.where((LEFT == "yes") & (NOISE > 0), NOISE.astype(str), "NA"), LEFT, "filled only"),
        (np.where(KIND == "bee", "", NOISE.astype(str)), KIND, "empty only"),
        (np.where(RARE == "fraud", [f"case {x}" for x in range(ROWS)], ""), RARE, "filled only"),
    ],
    ids=range(17),
)
def test_init_leaves_a_leak_out_and_a_config_that_asks_for_it_is_told(column, target, why):
    found = role_of(column, target)
    assert found["role"] == "ignore" and why in found["reason"]
    assert found["reason"] in Path("config.yaml").read_text()
    dataset = load("rows.csv", target="y", features=["c", "f0"])
    assert "c" in dataset.preprocessor.columns_of("x")
    assert any("`c` gives the target away" in warning for warning in dataset.warnings)


@pytest.mark.parametrize(
    ("column", "target"),
    [
        (PRICE + 6 * NOISE, PRICE),
        (NOISE, 10 * NOISE + OTHERS["f1"] / 2),  # the greater of two causes
        (CHANCE < 0.5, 100 * (CHANCE < 0.5) + NOISE),
        ((LEFT == "yes") + NOISE / 4, LEFT),
        (np.where(flipped(LEFT, 0.3) == "yes", "gone", "here"), LEFT),
        (np.where((NOISE > 0) | (LEFT == "yes"), "", NOISE.astype(str)), KIND),
        (np.where(NOISE > 1.5, NOISE.astype(str), ""), RARE),
    ],
    ids=range(7),
)
def test_a_strong_column_stays(column, target):
    assert role_of(column, target)["role"] == "input"


@pytest.mark.parametrize("target", ["species", "sex", "body_mass_g", "flipper_length_mm"])
def test_no_penguin_column_is_a_leak_or_an_entity(target):
    found = netcli_json("init", ROOT / "data/penguins.csv", "--target", target)
    assert {each["role"] for each in found["columns"]} == {"input", "target"}
    assert "no copies, groups or drift" in found["split"]


def test_an_earlier_value_of_the_target_stays():
    assert role_of(flipped(KIND, 0.1), KIND, "previous_kind")["role"] == "input"


def test_classes_that_every_column_separates_are_just_easy():
    columns = {name: x + 20 * (LEFT == "yes") for name, x in OTHERS.items()}
    dataset = load(write_table("rows.csv", columns | {"y": LEFT}), target="y")
    assert not dataset.warnings and len(dataset.preprocessor.columns_of("x")) == 4


@pytest.mark.parametrize("name", ["", "Unnamed: 0", "index", "rownames"])
def test_a_sampled_index_is_an_id(name):
    index = np.random.default_rng(1).choice(10 * ROWS, ROWS, replace=False)
    assert role_of(index, np.where(index < 5 * ROWS, "a", "b"), name)["role"] == "id"


def test_the_target_is_not_known_ahead():
    write_table("rows.csv", {"c": PRICE * 2, "y": PRICE})
    error = load_error("rows.csv", target="y", window={"length": 3, "known": "y"})
    assert error.message == "the target cannot be known ahead"
    (warning,) = load("rows.csv", target="y", window={"length": 3, "known": "c"}).warnings
    assert "`c` gives the target away" in warning
