"""Stray words, markers, codes and spellings, and the near misses of each."""

import numpy as np
import pytest

from tests.data.support import (
    assert_same_rows,
    held_out_rows,
    inputs,
    labels,
    load,
    load_error,
    load_new,
    prediction_chunks,
    set_block_bytes,
    spec,
    targets,
)
from tests.export.support import assert_both_match, predicted, python, train, write_table

ROWS = 400


def random(seed=0):
    return np.random.default_rng(seed)


def drawn(values, count=ROWS, seed=0):
    return random(seed).choice(list(values), count).tolist()


def sprinkled(cells, *strays, every=5):
    return [
        strays[at // every % len(strays)] if at % every == 0 else x for at, x in enumerate(cells)
    ]


WEIGHTS = random(1).uniform(20, 90, ROWS).round(1).tolist()
NOISE = random(2).normal(size=ROWS).round(3).tolist()
CLASSES = drawn("pq", seed=3)
POSTCODES = random(4).integers(10_000, 100_000, 30)


def file_of(cells, name="x", file="train.csv"):
    return write_table(file, {name: cells, "z": NOISE[: len(cells)], "y": CLASSES[: len(cells)]})


def with_input(cells, name="x", **keys):
    return load(file_of(cells, name), target="y", **keys)


def target_file(cells, file="train.csv", name="y"):
    return write_table(file, {"z": NOISE[: len(cells)], name: cells})


def with_target(cells, **keys):
    return load(target_file(cells), target="y", **keys)


def encoder(dataset):
    return dataset.preprocessor.inputs["x"].encoders[0]


def kind(dataset):
    return "id" if dataset.preprocessor.ids else encoder(dataset).kind


def decisions(dataset):
    return "\n".join(text for heading, text in dataset.summary if heading == "read")


def encode(dataset, cells):
    """The features of `x` in new rows, and the warnings."""
    split, warnings = load_new(file_of(cells, file="new.csv"), dataset.preprocessor)
    return inputs(split)[:, : encoder(dataset).width], warnings


def numbers(dataset, cells):
    fitted, (values, _) = encoder(dataset), encode(dataset, cells)
    return (values[:, 0] * fitted.std + fitted.mean).tolist()


# Words among numbers


@pytest.mark.parametrize(
    "word", ["trace", "unknown", "#DIV/0!", "inf", "1e39", "6 months", "4O.5", "1..5"]
)
def test_a_few_words_among_measurements_are_missing_and_flagged(word):
    dataset = with_input(sprinkled(WEIGHTS, word, every=20))
    assert encoder(dataset).missing_share == 0.05
    assert f"`x`, with 20 cells such as `{word}` missing" in decisions(dataset)
    assert dataset.warnings == []
    values, (warning,) = encode(dataset, ["oops", word, 50])
    assert values[:, 1].tolist() == [1, 1, 0]
    assert "`x` is not a number in 2 rows" in warning


@pytest.mark.parametrize(
    ("cells", "new", "expected"),
    [
        (sprinkled(WEIGHTS, "<5", ">100"), ["<5", ">= 100", "90+"], [5, 100, 90]),
        ([f"{x} kg" for x in WEIGHTS], ["12 kg", "13kg", "14"], [12, 13, 14]),
        ([f"{int(x * 999):,} km" for x in WEIGHTS], ["45,000 km", "900 km"], [45_000, 900]),
        ([f"{x} kg".replace(".", ",") for x in WEIGHTS], ["12,5 kg", "1,250 kg"], [12.5, 1.25]),
        (sprinkled(WEIGHTS, "1.2K", "3M"), ["2.5k", "1M", "950"], [2500, 1e6, 950]),
        ([f"'{x}'" for x in WEIGHTS], ["'1.5'", "2"], [1.5, 2]),
    ],
)
def test_bounds_units_and_quotes_give_their_numbers(cells, new, expected):
    dataset = with_input(cells, numbers={"scaling": "standard"})
    assert encoder(dataset).missing_share == 0
    assert numbers(dataset, new) == pytest.approx(expected, rel=1e-4)


def test_a_column_that_had_no_words_takes_only_those_that_plainly_mean_no_value():
    dataset = with_input(WEIGHTS)
    values, warnings = encode(dataset, ["Unknown", 50])
    assert values[0, 0] == 0
    assert "is not a number in 1 row (`Unknown`)" in warnings[0]
    problem = load_error("train.csv", target="y", test=file_of([50, "Oslo"], file="new.csv"))
    assert "`Oslo` is not a number" in problem.message


def test_words_in_new_rows_are_counted_whatever_the_block_size(monkeypatch):
    dataset = with_input(cells := sprinkled(WEIGHTS, "trace", every=20))
    set_block_bytes(monkeypatch, 256)
    chunks = prediction_chunks(file_of(cells, file="new.csv"), dataset)
    assert len(chunks) > 2
    assert "in 20 rows (`trace`)" in chunks[-1].warnings[0]


@pytest.mark.parametrize("words", [0.2, 0.7])
def test_common_words_among_measurements_are_told_apart(words):
    count = int(words * ROWS)
    dataset = with_input(drawn(["yes", "no"], count) + WEIGHTS[count:])
    values, warnings = encode(dataset, ["no", "YES", encoder(dataset).number.mean, "", "maybe"])
    expected = [[0, 1, 1, 0], [0, 1, 0, 1], [0, 0, 0, 0], [0, 1, 0, 0], [0, 1, 0, 0]]
    assert values.tolist() == expected
    assert "words such as `no` and `yes`" in decisions(dataset)
    assert "unknown word in 1 row (`maybe`)" in warnings[0]


def test_a_boolean_column_takes_unknown_in_training_and_in_new_rows():
    assert kind(with_input(sprinkled(drawn(["yes", "no"]), "Unknown", every=50))) == "category"
    values, (warning,) = encode(with_input(drawn(["'yes'", "No."])), ["Unknown", "yes"])
    assert values.tolist() == [[0], [1]]
    assert "in 1 row (`Unknown`)" in warning


@pytest.mark.parametrize("word", ["<5", "trace", "4O.5", "6 months"])
def test_a_wrong_target_cell_is_never_guessed(word):
    problem = load_error(target_file([*WEIGHTS[:-1], word]), target="y")
    assert (problem.place.line, f"`{word}`" in problem.message) == (ROWS + 1, True)


def test_a_target_may_have_a_unit_and_placeholders():
    dataset = with_target(sprinkled([f"{x} kg" for x in WEIGHTS], "unknown", "#DIV/0!"))
    found = dataset.preprocessor.targets[0].inverse_transform(targets(dataset.train)).ravel()
    assert sorted(found) == pytest.approx(sorted(np.delete(WEIGHTS, np.s_[::5])), rel=1e-5)


# Codes

TICKETS = sprinkled(random().integers(2000, 400_000, ROWS), *(f"PC {x}" for x in range(80)))


@pytest.mark.parametrize(
    ("name", "cells", "expected"),
    [
        ("x", TICKETS, "id"),
        ("x", drawn(TICKETS[:40]), "category"),
        ("x", sprinkled(range(ROWS), *(f"{x}A" for x in range(200)), every=2), "id"),
        ("x", [f"{x}" + "7" * 40 for x in range(ROWS)], "id"),
        ("zip", drawn(POSTCODES), "category"),
        ("x", drawn(POSTCODES), "category"),
        ("x", sprinkled(drawn(POSTCODES), "unknown", every=50), "category"),
        ("x", drawn(range(410_201, 410_213)), "category"),
        ("Department", drawn(range(100_000, 900_000, 50_000)), "category"),
        ("storeID", drawn(range(1, 40)), "category"),
        ("postal_code", drawn(range(10_000, 99_999)), "id"),
        ("zip", sprinkled(drawn(range(10_000, 99_999)), "unknown", every=50), "id"),
    ],
)
def test_codes_are_no_quantities(name, cells, expected):
    assert kind(with_input(cells, name)) == expected


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("salary", drawn(POSTCODES)),
        ("zip_population", drawn(POSTCODES)),
        ("lines_of_code", drawn(range(900))),
        ("x", drawn(range(10_000, 99_999))),
        ("x", drawn(range(30_000, 95_000, 2500))),
        ("x", drawn(range(10_999, 40_000, 1000))),
        ("x", drawn(range(1990, 2020))),
        ("x", drawn([*POSTCODES, 7312, 250_113])),
        ("x", drawn(1_700_000_001 + POSTCODES)),
        ("x", sorted(drawn(POSTCODES))),
        ("x", random().normal(101_325, 8, ROWS).astype(int)),
    ],
)
def test_quantities_are_no_codes(name, cells):
    assert kind(with_input(cells, name)) not in ("category", "id")


def test_codes_that_hardly_repeat_are_embedded():
    assert encoder(with_input(drawn(range(10_001, 10_200)), "zip")).units == 16


def test_a_target_of_codes_has_classes():
    dataset = load(target_file(drawn(POSTCODES), name="zip"), target="zip")
    assert len(dataset.preprocessor.targets[0].classes) == 30


# Markers


@pytest.mark.parametrize(
    ("cells", "marker"),
    [
        *((WEIGHTS, x) for x in (-200, -999, -9999, -99.9, -1, 999, 9999, 99999)),
        (NOISE, -200),
        (drawn(range(60)), -1),
        (drawn(range(1, 6)), 99),
        (drawn([0, 1]), -999),
        (drawn(range(-50, 4000)), -999),
    ],
)
def test_a_sentinel_is_missing(cells, marker):
    dataset = with_input(sprinkled(cells, marker))
    assert encoder(dataset).missing_share == 0.2
    assert encoder(dataset).mean == pytest.approx(np.delete(cells, np.s_[::5]).mean())
    assert f"`{marker}` as missing in 80 cells of `x`; `missing: []`" in decisions(dataset)
    assert encode(dataset, [float(marker), 1])[0][:, 1].tolist() == [1, 0]
    assert not encoder(load("train.csv", target="y", missing=[])).flagged


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("x", sprinkled(WEIGHTS, 0)),
        ("x", sprinkled(WEIGHTS, 99)),
        ("x", sprinkled(np.exp(np.array(NOISE) + 7.5).round(), 99999)),
        ("x", np.clip(np.array(NOISE) * 150, -200, 999).round()),
        ("x", drawn([-1, 1])),
        ("x", drawn([-1, 0, 1, 2, 3])),
        ("x", drawn([-1, 1, 2, 3, 4, 5])),
        ("x", drawn(range(-1, 30))),
        ("x", drawn([-200, -100, 0, 100, 200])),
        ("profit", sprinkled(WEIGHTS, -100)),
    ],
)
def test_a_true_value_is_no_sentinel(name, cells):
    assert not encoder(with_input(cells, name)).flagged


def test_a_sentinel_of_several_columns_is_missing_in_the_others_too():
    marked = {"a": sprinkled(WEIGHTS, -200), "b": sprinkled(NOISE, -200, every=7)}
    others = {"c": [-200, *WEIGHTS[:0:-1]], "d": [-200, *(x * 200 for x in NOISE[:0:-1])]}
    dataset = load(write_table("train.csv", marked | others | {"y": CLASSES}), target="y")
    flags = [each.flagged for each in dataset.preprocessor.inputs["x"].encoders]
    assert flags == [True, True, True, False]


def test_a_sentinel_in_a_target_leaves_its_row_out_and_the_split_is_found_again():
    data = {"target": "y", "test": 0.25}
    dataset = load(target_file(sprinkled(WEIGHTS, -200)), **data)
    assert len(dataset.train) + len(dataset.test) == 320
    _, split, _ = held_out_rows(spec("train.csv", **data), 0, dataset)
    assert_same_rows(split, dataset.test)


def test_a_sentinel_in_a_series_is_filled_as_an_empty_cell_is():
    marked, empty = (
        with_target(sprinkled(WEIGHTS, x), window={"length": 3}).train for x in (-200, "")
    )
    assert_same_rows(marked, empty)


# Classes and spellings


@pytest.mark.parametrize(
    ("cells", "classes"),
    [
        (["'-1'", "'1'"], ("-1", "1")),
        (["b'no'", "b'yes'", "'?'"], ("b'no'", "b'yes'")),
        (["Yes", "Yes", "yes", "no", "no", "NO"], ("Yes", "no")),
        (["yes", "yes", "Y", "1", "no", "no", "0"], ("no", "yes")),
        (["<=50K", "<=50K", ">50K", ">50K", ">50K.", "<= 50K"], ("<=50K", ">50K")),
        (["M", "M", "F", "F", "m", "f"], ("F", "M")),
        (["a", "A", "b"], ("A", "a", "b")),
        (["AA", "Aa", "aa"], ("AA", "Aa", "aa")),
        (["yes", "no", "NA", "?", "None"], ("no", "yes")),
        ([*["yes", "no"] * 9, "Unknown"], ("no", "yes")),
        (["yes", "no", "Unknown"], ("Unknown", "no", "yes")),
        (["LOW", "HIGH", "NA"], ("HIGH", "LOW")),
        (["Mild", "Severe", "None", "N/A"], ("Mild", "None", "Severe")),
        (["EU", "APAC", "NA"], ("APAC", "EU", "NA")),
        (["+", "0", "-"], ("+", "-", "0")),
        (["fraud", "-"], ("-", "fraud")),
        ([0, 1, -999], ("0", "1")),
        ([0, 1, -1], ("-1", "0", "1")),
    ],
)
def test_a_target_has_the_classes_that_a_person_sees(cells, classes):
    assert with_target(cells * 20).preprocessor.targets[0].classes == classes


def test_a_few_whole_numbers_that_never_repeat_are_no_classes():
    assert with_target(POSTCODES[:15]).preprocessor.targets[0].task == "regression"


def test_a_few_fractions_among_many_placeholders_are_numbers():
    assert kind(with_input([*WEIGHTS[:12], *["**"] * 30])) == "number"


def test_many_labels_are_classes_if_they_are_quoted_or_repeat():
    quoted = with_target(drawn(f"b'{x}'" for x in range(26)))
    assert len(quoted.preprocessor.targets[0].classes) == 26
    cells = [f"c{x}" for x in range(1100)] * 5
    dataset = load(
        write_table("many.csv", {"z": random().normal(size=5500), "y": cells}), target="y"
    )
    assert len(dataset.preprocessor.targets[0].classes) == 1100


def test_other_spellings_name_a_class_in_new_rows_and_in_the_config():
    dataset = with_target(["b'-1'", "b'1'", "b'1'"] * 9, positive="1")
    assert dataset.preprocessor.targets[0].positive == 1
    split, _ = load_new(target_file(["1", "NA", "-1.0"], "new.csv"), dataset.preprocessor)
    assert labels(split, dataset.preprocessor) == ["b'1'", "b'-1'"]


def test_a_letter_in_another_case_is_not_taken_for_a_class():
    new = target_file(["a", "B"], "new.csv")
    assert "`B`" in load_error(target_file(["a", "b"] * 9), target="y", test=new).message


def test_spellings_of_a_category_are_one_unless_the_config_says_otherwise():
    dataset = with_input(cells := ["New York", "New York", "new  york", "Oslo"] * 9)
    assert encoder(dataset).categories == ("New York", "Oslo")
    assert "`New York` and `new  york` are one value in `x`" in decisions(dataset)
    values, warnings = encode(dataset, ["NEW YORK", "oslo."])
    assert (values.tolist(), warnings) == ([[1], [2]], [])
    exact = {"categories": {"merge_spellings": False}}
    assert len(encoder(with_input(cells, **exact)).categories) == 3
    assert len(with_target(cells, **exact).preprocessor.targets[0].classes) == 3
    merged = with_input(["a", "A", "b"] * 9, categories={"merge_spellings": True})
    assert encoder(merged).categories == ("a", "b")


def test_a_mere_decision_is_no_warning():
    for dataset, text in (
        (with_input(range(30)), "`x` counts the rows"),
        (with_target(list(range(30))), "for classes, set `task: classification`"),
        (with_target(["EU", "APAC", "NA"] * 9), "`NA` is a class of `y`"),
    ):
        assert text in decisions(dataset)
        assert dataset.warnings == []


# Exports


def odd_columns():
    return {
        "marked": sprinkled(WEIGHTS, -200),
        "capped": sprinkled(NOISE, 9999, every=7),
        "mixed": sprinkled(WEIGHTS[::-1], "yes", "no", "No.", "", every=2),
        "city": drawn(["Oslo", "oslo", "LIMA", "Lima."]),
        "zip": drawn(POSTCODES),
        "member": drawn(["'yes'", "'no'"], seed=5),
        "y": sprinkled(random(6).uniform(1, 9, ROWS).round(2).tolist(), -999, every=11),
    }


def test_exports_read_odd_cells_as_predict_does():
    write_table("train.csv", columns := odd_columns())
    train({"data": {"train": "train.csv", "target": "y"}, "model": [{"dense": 4}, "head"]})
    columns["mixed"][3], columns["city"][3] = "maybe", "OSLO"
    onnx, _ = assert_both_match(columns, predicted(write_table("new.csv", columns)))
    columns["mixed"][5] = "<5"
    with pytest.raises(Exception, match=r"mixed.*must be a plain number"):
        onnx(columns)
    columns["marked"][:3] = "unknown", "<5", "#DIV/0!"
    expected = predicted(write_table("new.csv", columns))["prediction"]
    np.testing.assert_allclose(python()(columns)["prediction"], expected, rtol=1e-4)


def test_exports_fill_the_sentinels_of_a_series_as_predict_does():
    write_table("train.csv", columns := odd_columns())
    data = {"train": "train.csv", "target": "y", "window": {"length": 8}}
    train({"data": data, "model": ["flatten", "head"]})
    last = {name: cells[-8:] for name, cells in columns.items()}
    last["capped"][0], last["mixed"][0] = 1, 30
    expected = predicted(write_table("new.csv", last))["prediction"]
    windows = {name: [cells] * 2 for name, cells in last.items()}
    assert_both_match(windows, {"prediction": expected.repeat(2)})
