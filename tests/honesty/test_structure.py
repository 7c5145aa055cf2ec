"""The default split follows what ties rows together, and nothing that merely looks like it."""

from pathlib import Path

import numpy as np
import pytest

from netcli.data.copies import connected_groups
from netcli.data.hashing import row_hashes, run_hashes
from netcli.data.loading import Loader
from tests.data.support import load, npz, spec
from tests.export.support import write_table
from tests.honesty import layouts
from tests.honesty.layouts import DAYS, features, flips
from tests.support import netcli, netcli_json

KEYS = {"target": "y", "validation": 0.1, "test": 0.2}


@pytest.fixture
def random():
    return np.random.default_rng(0)


def split(columns, /, **keys):
    return load(write_table("rows.csv", columns), **KEYS | keys)


def values_by_split(dataset, cells):
    return [set(np.asarray(cells)[x.positions].tolist()) for x in dataset.splits.values()]


def assert_apart(dataset, cells):
    parts = values_by_split(dataset, cells)
    assert len(parts) == 3 and sum(map(len, parts)) == len(set.union(*parts))


def reason(dataset):
    return dict(dataset.summary)["split"]


def test_copies_stay_together_in_their_classes_proportions(random):
    dataset = split(columns := layouts.copies(random))
    assert_apart(dataset, np.add(columns["f0"], 1e4 * columns["f1"]))
    assert (len(dataset.validation), len(dataset.test)) == (150, 300)
    is_yes = columns["y"] == "yes"
    assert is_yes[dataset.test.positions].mean() == pytest.approx(is_yes.mean(), abs=0.02)
    assert "1,200 copies" in reason(dataset)


def test_copies_may_differ_in_id_label_and_case(random):
    texts = [f"Message number {number} of many" for number in range(100)]
    columns = {"id": range(200), "text": [*texts, *map(str.upper, texts)], "y": flips(random, 200)}
    assert_apart(split(columns), np.arange(200) % 100)


def test_copies_in_arrays(random):
    rows = np.arange(500) % 50
    x, y = random.normal(size=(50, 4, 4))[rows], random.integers(2, size=50)[rows]
    assert_apart(load(npz(x=x, y=y), validation=0.1, test=0.2), rows)


@pytest.mark.parametrize("levels", [(2, 3), (40,), (2,) * 6, (5, 6, 4)])
@pytest.mark.parametrize("noise", [0, 0.3])
def test_rows_that_are_equal_by_chance_are_no_copies(random, levels, noise):
    codes = [random.integers(count, size=2000) for count in levels]
    columns = {f"c{at}": [f"v{x}" for x in own] for at, own in enumerate(codes)}
    dataset = split(columns | {"y": np.sum(codes, 0) % 2 ^ (random.random(2000) < noise)})
    assert "no copies" in reason(dataset)
    write_table("new.csv", layouts.take(columns | {"y": codes[0] % 2}, random.permutation(300)))
    assert len(load("rows.csv", target="y", test="new.csv").test) == 300


@pytest.mark.parametrize(
    ("name", "spell"),
    [("patient_id", int), ("Household", "H{:03}".format), ("custNo", int), ("k", "x{}".format)],
)
@pytest.mark.parametrize("keys", [{}, {"ignore": 0}, {"id": 0}, {"features": [1, 2]}])
def test_an_entity_groups_the_split_and_is_no_input(random, name, spell, keys):
    dataset = split(columns := layouts.entities(random, name, spell=spell), **keys)
    assert_apart(dataset, columns[name])
    assert name in reason(dataset) and name not in dataset.preprocessor.columns_of("x")


def test_a_household_outranks_its_members_and_their_attributes(random):
    person = np.arange(1200) // 2
    house = person // 3
    columns = {"person_id": person, "income": random.integers(9000, size=200)[house]}
    columns |= {"household_id": house} | features(random, 1200) | {"y": flips(random, 200)[house]}
    assert_apart(dataset := split(columns), house)
    assert "income" in dataset.preprocessor.columns_of("x")


def test_subjects_whose_inputs_are_alike_are_grouped(random):
    subject = np.arange(1200) // 100
    own = {name: x + random.normal(size=12)[subject] for name, x in features(random, 1200).items()}
    assert_apart(split({"subject": subject} | own | {"y": flips(random, 1200)}), subject)


def test_rows_with_no_entity_stand_alone(random):
    columns = layouts.entities(random, spell=lambda number: number if number % 4 else "")
    assert all("" in part for part in values_by_split(split(columns), columns["patient_id"]))


def lookalikes(random, rows=1500):
    code, noise = random.integers(150, size=rows), random.normal(size=rows)
    effect = random.normal(size=150)
    yield {"patient_id": code, "y": noise}  # its rows are not alike
    yield {"age": code, "y": code / 40 + noise / 2}  # a quantity
    yield {"postcode": code + 10_000, "y": 2 * effect[code] + noise}
    yield {"colour": [f"c{x % 20}" for x in code], "y": 2 * effect[code % 20] + noise}
    yield {"user_id": code, "movie_id": code[::-1], "y": effect[code] / 2 + noise}
    yield {"day": DAYS[code], "y": noise}
    yield {"birth_date": DAYS[code], "y": code / 40 + noise}
    yield {"day": DAYS[code], "y": np.where(code + 20 * noise > 110, "late", "early")}


@pytest.mark.parametrize("case", range(8))
def test_what_only_looks_like_structure_is_split_at_random(random, case):
    columns = list(lookalikes(random))[case]
    assert reason(split(features(random, 1500) | columns)).startswith("random rows")


def test_an_entity_that_the_config_embeds_stays_known(random):
    user = random.integers(100, size=1500)
    columns = {"user": user, "y": random.normal(size=100)[user] + random.normal(size=1500)}
    typed = {"user": {"type": "category", "embedding": 4}}
    assert reason(split(features(random, 1500) | columns, columns=typed)).startswith("random rows")


@pytest.mark.parametrize("kind", ["trend", "walk", "turning"])
@pytest.mark.parametrize("keys", [{}, {"ignore": "date"}])
def test_drifting_rows_are_tested_on_the_latest(random, kind, keys):
    day, own = random.integers(len(DAYS), size=1000), features(random, 1000)
    angle = np.pi * day / len(DAYS)
    y = {
        "trend": own["f0"] + day / 300,
        "walk": own["f0"] + random.normal(0, 0.1, len(DAYS)).cumsum()[day],
        "turning": np.cos(angle) * own["f0"] + np.sin(angle) * own["f1"] > 0,  # in no mean
    }[kind]
    dataset = split({"date": DAYS[day]} | own | {"y": y}, **keys)
    train, validation, test = values_by_split(dataset, day)
    assert max(train) < min(validation) <= max(validation) < min(test)
    assert "drift over date" in reason(dataset)


@pytest.mark.parametrize(
    ("written", "keys"),
    [
        ("%d/%m/%Y", {"columns": {"date": {"type": "date", "format": "%d/%m/%Y"}}}),
        ("%m/%d/%Y", {"columns": {"date": {"type": "date", "format": "%m/%d/%Y"}}}),
        ("%j of %Y", {"columns": {"date": {"type": "date", "format": "%j of %Y"}}}),
        ("%d/%m/%Y", {"ignore": "date"}),
        ("%m/%d/%Y", {"ignore": "date"}),
    ],
)
def test_drift_is_found_along_dates_whose_format_is_given_or_in_doubt(random, written, keys):
    days = [day for day in DAYS.tolist() if day.day <= 12]
    index, own = random.integers(len(days), size=1000), features(random, 1000)
    y = own["f0"] + random.normal(size=24).cumsum()[index // 12]
    dates = [days[at].strftime(written) for at in index]
    train, validation, test = values_by_split(
        split({"date": dates} | own | {"y": y}, **keys), index
    )
    assert max(train) < min(validation) <= max(validation) < min(test)


def test_drift_is_found_along_dates_whose_order_another_column_shows(random):
    days = [day for day in DAYS.tolist() if day.day <= 12]
    index, own = random.integers(len(days), size=1000), features(random, 1000)
    dates = {"date": [days[at] for at in index], "birth date": random.choice(DAYS, 1000).tolist()}
    written = {name: [f"{day:%d/%m/%Y}" for day in x] for name, x in dates.items()}
    dataset = split(written | own | {"y": own["f0"] + index / 100})
    train, _, test = values_by_split(dataset, index)
    assert max(train) < min(test)


def test_short_lived_entities_that_drift_stay_whole(random):
    order = np.arange(1500) // 3
    day = order + random.integers(20, size=1500)
    columns = {"customer": order, "date": DAYS[day]} | features(random, 1500)
    dataset = split(columns | {"y": day / 200 + random.normal(size=500)[order] + columns["f0"]})
    assert_apart(dataset, order)
    assert min(day[dataset.test.positions]) > np.quantile(day, 0.7)


def test_an_explicit_split_is_obeyed_and_told_of_copies(random):
    dataset = split(columns := layouts.copies(random), split="random")
    train, _, test = values_by_split(dataset, columns["f0"])
    assert train & test and "copies of training rows" in dataset.warnings[-1]
    by_time = split(layouts.take(columns, np.arange(50) % 45), split="time")
    assert by_time.test.positions.max() < 45


def test_init_takes_the_group_outright():
    layouts.written(layouts.entities, name="batch", count=6)
    found = netcli_json("init", "rows.csv", "--group", "batch")
    assert found["columns"][0]["role"] == "group" and "same batch" in found["split"]
    assert "split: {group: batch}" in Path("config.yaml").read_text()
    assert "target cannot" in netcli("init", "rows.csv", "--group", "y", "--force", status=2).stderr


def test_a_test_source_of_nothing_but_copies_gives_no_score(random):
    columns = layouts.independent(random)
    write_table("test.csv", dict(reversed(layouts.take(columns, slice(50)).items())))
    dataset = split(columns, test="test.csv")
    assert dataset.test is None and "no test score" in dataset.warnings[-1]


def test_a_test_source_loses_the_entities_that_decide_the_target(random):
    columns = layouts.entities(random)
    is_test = (np.array(columns["patient_id"]) < 20) | (np.arange(2000) < 100)
    write_table("test.csv", layouts.take(columns, is_test))
    assert len(split(layouts.take(columns, ~is_test), test="test.csv").test) == 200


def test_a_series_or_a_text_cut_from_training_is_left_out(random):
    y = random.normal(size=900).round(3)
    write_table("test.csv", {"y": y[300:]})
    dataset = split({"y": y[:600]}, test="test.csv", window={"length": 4})
    assert 300 <= len(dataset.test) <= 304

    text = "".join(random.choice(list("abcdefgh"), 9000))
    Path("a.txt").write_text(text[:6000])
    Path("b.txt").write_text(text[3011:])
    assert len(load("a.txt", test="b.txt", context=10).test) == pytest.approx(300, abs=3)


def test_hashes_never_change_since_checkpoints_store_them():
    write_table("rows.csv", {"a": ["1.50", "-0", "NA"], "b": ["Zoë", "x  y", ""], "y": [1, 2, 3]})
    hashes = row_hashes(Loader(spec("rows.csv", target="y"), 0).read_training(True), ())
    assert hashes.tolist() == [9424867551870093755, 403614663516073492, 8280193716727622291]
    assert run_hashes(np.tile(hashes, 2), 2)[[0, 3]].tolist() == [12589520581415240031] * 2


def test_groups_join_through_any_chain():
    first, second = np.array([0, 0, 1, 1, 2, 3, 2]), np.array([0, 1, 1, 2, 2, 3, 4])
    assert connected_groups(first, second).tolist() == [0, 0, 0, 0, 0, 1, 0]


def test_a_test_source_keeps_the_rows_that_are_equal_by_chance(random):
    def draw(rows):
        return {f"c{at}": random.integers(10, size=rows) for at in range(3)} | {
            "y": flips(random, rows)
        }

    write_table("test.csv", draw(500))
    columns = draw(800)
    assert len(split(columns, test="test.csv", validation=0).test) == 500
    write_table("test.csv", layouts.take(columns, slice(500)))
    assert split(columns, test="test.csv", validation=0).test is None


def test_a_sorted_file_makes_no_entity_of_a_measurement(random):
    columns = {"length": random.integers(60, size=300) / 10, "y": np.sort(random.normal(size=300))}
    assert reason(split(features(random, 300) | columns)).startswith("random rows")


@pytest.mark.parametrize(
    ("name", "count", "size"),
    [("Hund", 20, 10), ("take", 40, 50), ("store_id", 100, 10), ("patient_id", 6, 100)],
)
def test_an_entity_of_any_name_and_size_is_known_by_its_rows(random, name, count, size):
    columns = layouts.entities(random, name, count, size, "v{}".format)
    assert_apart(split(columns), columns[name])


def test_a_trend_within_each_entity_does_not_hide_it(random):
    subject, day = np.divmod(np.arange(180), 10)
    y = 10 * day + 35 * random.normal(size=18)[subject] + 20 * random.normal(size=180)
    assert_apart(split({"Subject": subject, "day": day, "y": y}), subject)


def test_people_who_are_equal_by_chance_do_not_join_their_households(random):
    house = np.arange(6000) // 4
    columns = {"household_id": house, "age": random.integers(80, size=6000)}
    columns |= {"region": random.integers(6, size=1500)[house], "y": flips(random, 1500)[house]}
    assert_apart(dataset := split(columns), house)
    assert len(dataset.test) == 1200
    write_table("test.csv", layouts.take(columns, slice(0, 6000, 4)))
    rest = layouts.take(columns, np.arange(6000) % 4 > 0)
    assert split(rest, test="test.csv").test is None


@pytest.mark.parametrize(("width", "fewest", "most"), [(10, 15, 35), (8, 3, 8)])
def test_coarse_rows_with_unequal_numbers_of_copies(random, width, fewest, most):
    columns = {f"f{at}": random.integers(2, size=200) for at in range(width)}
    rows = np.arange(200).repeat(random.integers(fewest, most, size=200))
    assert_apart(split(layouts.take(columns | {"y": flips(random, 200)}, rows)), rows)


def test_a_text_stays_an_input_and_in_one_split_whatever_is_beside_it(random):
    which = np.arange(1000) % 25
    texts = np.array([f"This is the review with number {number}" for number in range(25)])
    dataset = split(
        {"review": texts[which]} | features(random, 1000) | {"y": flips(random, 25)[which]}
    )
    assert_apart(dataset, which)
    assert "review" in dataset.preprocessor.columns_of("x")


def test_a_given_group_keeps_copies_together_too(random):
    columns = {"batch": np.arange(1000) // 2} | layouts.take(
        layouts.independent(random), np.arange(1000) % 500
    )
    assert_apart(split(columns, split={"group": "batch"}), np.arange(1000) % 500)


def test_a_test_source_has_the_groups_of_its_rows(random):
    columns = layouts.entities(random)
    is_test = np.array(columns["patient_id"]) < 20
    write_table("test.csv", layouts.take(columns, is_test))
    test = split(
        layouts.take(columns, ~is_test), test="test.csv", split={"group": "patient_id"}
    ).test
    assert len(set(test.groups.at(test.positions))) == 20


def test_a_year_and_a_month_tell_the_time(random):
    month = random.integers(48, size=1000)
    columns = {"Year": 2020 + month // 12, "Month": 1 + month % 12} | features(random, 1000)
    dataset = split(columns | {"y": month / 10 + columns["f0"]})
    train, _, test = values_by_split(dataset, month)
    assert max(train) < min(test)
    assert dataset.preprocessor.targets[0].latest_mean == pytest.approx(max(train) / 10, abs=0.5)


def test_the_same_inputs_measured_anew_are_new_rows(random):
    x = np.linspace(0, 1, 100).round(3)
    write_table("test.csv", {"x": x, "y": x + random.normal(size=100)})
    assert len(split({"x": x, "y": x + random.normal(size=100)}, test="test.csv").test) == 100


def test_correlated_columns_make_no_copies(random):
    def draw(rows):
        age = random.integers(20, 80, rows)
        columns = {"age": age, "working": age - 19, "band": age // 10, "retired": age > 65}
        return columns | {"y": age + 20 * random.normal(size=rows) > 50}

    write_table("test.csv", draw(500))
    assert len(split(draw(3000), test="test.csv").test) == 500
