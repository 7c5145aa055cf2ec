"""Target and count encoding: what is chosen, and that no label reaches a row that it should not."""

from dataclasses import replace

import numpy as np
import pytest

from netcli.data import (
    Field,
    Preprocessor,
    load_dataset,
    target_encoding,
)
from netcli.data.cache import read_cached, write_cached
from netcli.data.consistency import contradictions
from netcli.data.naming import Naming
from netcli.data.overlap import EarlierRun
from netcli.data.target_encoding import with_statistics_of
from netcli.data.training_source import Precedent
from netcli.system.ranks import SINGLE_PROCESS
from netcli.system.remote import Remote
from tests.data.support import assert_same_rows, decisions, inputs, load, load_new, spec, targets
from tests.export.support import write_table

ROWS = 3_000


@pytest.fixture
def random():
    return np.random.default_rng(0)


def words(codes):
    return [f"v{code}" for code in codes]


def columns_with_effects(random, rows=ROWS):
    """A category and a code with effects of their own, and a pair that only matters together."""
    shop, lane, a, b = (random.integers(size, size=rows) for size in (60, 80, 4, 4))
    effects = np.random.default_rng(1).normal(size=(2, 80))
    y = effects[0, shop] + effects[1, lane] + (a + b) % 2 + random.normal(size=rows)
    columns = {"shop": words(shop), "lane": lane, "a": words(a), "b": words(b)}
    return columns | {"x": random.normal(size=rows), "y": y}


def fit(columns, /, **keys):
    return load(write_table("train.csv", columns), **{"target": "y", "split": "random"} | keys)


def chosen(dataset):
    fitted = dataset.preprocessor.inputs["x"]
    return [" ".join(fitted.columns[at].name for at in each) for each in fitted.target_encoded]


def statistics(split, preprocessor):
    encoding = preprocessor.inputs["x"].target_statistics
    return inputs(split)[:, -encoding.width : -len(encoding.keyed)]


def test_categories_codes_and_pairs_are_chosen_and_named(random):
    columns = columns_with_effects(random)
    dataset = fit(columns)
    assert chosen(dataset) == ["shop", "lane", "a b"]
    assert decisions(dataset) == [
        "target and count encoding of `shop` and `lane`, and of 1 pair of columns; "
        "`target_encoding: false` turns it off"
    ]
    plain = fit(columns, target_encoding=False)
    assert chosen(plain) == decisions(plain) == []
    width = inputs(plain.train).shape[1]
    np.testing.assert_array_equal(inputs(dataset.train)[:, :width], inputs(plain.train))


@pytest.mark.parametrize(
    "shape", [np.zeros_like, lambda x: x, np.exp, lambda x: np.sin(6 * x), lambda x: 5 * (x > 1)]
)
def test_quantities_and_small_categories_get_nothing(random, shape):
    age, a, b = (random.integers(size, size=ROWS) for size in (80, 5, 12))
    y = shape(age / 20) + a + b % 3 + random.normal(size=ROWS) * (0.1 + age / 80)
    columns = {"age": age, "a": words(a), "b": words(b), "x": random.normal(size=ROWS), "y": y}
    assert fit(columns).preprocessor.inputs["x"].target_statistics is None


def test_new_rows_get_the_smoothed_log_odds_and_the_count(random):
    columns = columns_with_effects(random)
    is_yes, is_first = columns["y"] > 1, np.array(columns["shop"]) == "v0"
    dataset = fit(columns | {"y": np.where(is_yes, "yes", "no")})
    new = {name: [x[0]] * 2 for name, x in columns.items()} | {"y": ["no", "yes"]}
    split, _ = load_new(write_table("new.csv", new | {"shop": ["v0", "new"]}), dataset.preprocessor)
    shop = dataset.preprocessor.inputs["x"].target_statistics.statistics[0]
    found = statistics(split, dataset.preprocessor)[:, :2] * shop.stds + shop.means
    prior, count = is_yes.mean(), is_first.sum()
    mean = (is_yes[is_first].sum() + shop.smoothing * prior) / (count + shop.smoothing)
    expected = [[np.log(p / (1 - p)), np.log1p(n)] for p, n in ((mean, count), (prior, 0))]
    np.testing.assert_allclose(found, expected, atol=1e-5)


def test_only_the_commonest_of_many_classes_get_a_mean(random):
    y = np.minimum(random.geometric(0.3, ROWS), 11)
    columns = {"shop": words(random.integers(40, size=ROWS)), "x": random.normal(size=ROWS)}
    preprocessor = fit(columns | {"y": words(y)}).preprocessor
    outcomes = preprocessor.inputs["x"].target_statistics.outcomes
    assert len(outcomes) == 8
    assert preprocessor.targets[0].classes[outcomes[0]] == "v1"


@pytest.mark.parametrize("is_grouped", [False, True])
def test_a_row_sees_no_label_of_its_own_or_of_its_group(random, is_grouped):
    columns = columns_with_effects(random) | {"visit": np.arange(ROWS) // 2}
    columns["shop"] = np.repeat(columns["shop"][::2], 2)
    keys = {"split": {"group": "visit"}} if is_grouped else {"ignore": "visit"}
    dataset = fit(columns, **keys)
    train = replace(dataset.train, positions=np.arange(ROWS))
    before = statistics(train, dataset.preprocessor)
    own = slice(2 if is_grouped else 1)
    train.targets["y"].values[own] += 1
    target_encoding.cross_fit(dataset.preprocessor, train, 0)
    after = statistics(train, dataset.preprocessor)
    np.testing.assert_allclose(after[own], before[own], atol=1e-6)
    assert np.abs(after - before).max() > 0.01


def test_held_out_labels_never_enter(random):
    columns, keys = columns_with_effects(random), {"validation": 0.2, "test": 0.2}
    first = fit(columns, **keys)
    columns["y"][np.append(first.validation.positions, first.test.positions)] *= -1
    second = fit(columns, **keys)
    assert chosen(first)
    assert second.preprocessor == first.preprocessor
    np.testing.assert_array_equal(second.train.inputs["x"].values, first.train.inputs["x"].values)


@pytest.mark.parametrize("values", [20, 300, 1500])
def test_the_statistics_of_noise_do_not_reveal_the_labels(random, values):
    """Leave-one-out means fail this: among equal counts, a lower mean is a higher label."""
    rows = 6_000
    columns = {"noise": words(random.zipf(1.3, rows) % values), "x": random.normal(size=rows)}
    dataset = fit(columns | {"y": random.integers(2, size=rows)}, columns={"noise": "category"})
    features, y = statistics(dataset.train, dataset.preprocessor), targets(dataset.train)
    # Each row of one half takes the mean label of the other half's rows with the nearest features.
    ranks = features.argsort(axis=0).argsort(axis=0)
    distances = np.abs(ranks[::2, None] - ranks[None, 1::2]).sum(axis=-1)
    votes = y[1::2][distances.argpartition(15, axis=1)[:, :15]].mean(axis=1)
    assert np.mean((votes > 0.5) == y[::2]) < 0.53


def test_a_value_that_later_rows_lack_is_not_encoded(random):
    day = np.sort(random.integers(150, size=ROWS))
    columns = {"day": day, "x": random.normal(size=ROWS)}
    columns["y"] = random.normal(size=150)[day] + random.normal(size=ROWS)
    assert chosen(fit(columns, validation=0.1)) == ["day"]
    assert chosen(fit(columns, validation=0.1, split="time")) == []


def test_a_stored_preprocessor_gives_the_same_rows(random):
    dataset = fit(columns_with_effects(random), validation=0.2, seed=3)
    stored = Preprocessor.model_validate_json(dataset.preprocessor.model_dump_json())
    data = spec("train.csv", target="y", split="random", validation=0.2)
    again = load_dataset(data, 3, precedent=Precedent(stored, dataset.record))
    assert stored == dataset.preprocessor
    assert_same_rows(again.train, dataset.train)
    assert_same_rows(again.validation, dataset.validation)


@pytest.mark.parametrize("was_encoded", [False, True])
def test_a_warm_start_keeps_the_earlier_choice(random, was_encoded):
    first = fit(columns_with_effects(random), target_encoding=was_encoded)
    columns = columns_with_effects(random)
    write_table("train.csv", columns | ({"y": random.normal(size=ROWS)} if was_encoded else {}))
    precedent = Precedent(earlier=EarlierRun(first.preprocessor, first.record.seen))
    second = load_dataset(spec("train.csv", target="y"), 0, precedent=precedent)
    assert second.preprocessor.inputs["x"].features == first.preprocessor.inputs["x"].features


def test_tables_are_bounded_by_keeping_the_commonest_cells(random, monkeypatch):
    monkeypatch.setattr(target_encoding, "MAX_TABLE_VALUES", 3 * 3 * 30)
    columns = columns_with_effects(random)
    encoding = fit(columns).preprocessor.inputs["x"].target_statistics
    lane, counts = encoding.statistics[1], np.bincount(columns["lane"])
    assert sorted(counts[lane.known - 1]) == sorted(counts)[-30:]
    assert lane.min_count == sorted(counts)[-30]


@pytest.mark.parametrize("source", ["fraction", "cache"])
def test_joined_splits_have_statistics_over_both(random, source, tmp_path):
    dataset = fit(columns_with_effects(random), test=0.2, validation=0.1)
    if source == "cache":
        (tmp_path / "cache").mkdir()
        entry = tmp_path / "cache" / "a-b"
        assert write_cached(entry, dataset)
        dataset = read_cached(entry, Remote(SINGLE_PROCESS))
    before = inputs(dataset.train)
    preprocessor, joined = with_statistics_of(
        dataset.preprocessor, dataset.train.joined(dataset.test), 0
    )
    np.testing.assert_array_equal(inputs(dataset.train), before)
    both = dataset.train, dataset.test
    np.testing.assert_array_equal(targets(joined), np.concatenate([*map(targets, both)]))
    shops = np.concatenate([inputs(x)[:, 0] for x in both]).astype(int)
    np.testing.assert_array_equal(inputs(joined)[:, 0], shops)

    old, new = (x.inputs["x"].target_statistics for x in (dataset.preprocessor, preprocessor))
    shop = new.statistics[0]
    assert (shop.means, shop.stds) == (old.statistics[0].means, old.statistics[0].stds)
    counts = np.expm1(shop.feature_table[:, 1] * shop.stds[1] + shop.means[1])
    np.testing.assert_allclose(counts, np.bincount(shops), atol=1e-3)

    changed = np.array(dataset.test.targets["y"].values)
    changed[dataset.test.positions[-1]] += 1
    train = replace(dataset.train, targets={"y": Field(changed)})
    _, again = with_statistics_of(dataset.preprocessor, train.joined(dataset.test), 0)
    np.testing.assert_allclose(inputs(again)[-1], inputs(joined)[-1], atol=1e-6)
    assert np.abs(inputs(again) - inputs(joined)).max() > 0.01


def test_shuffling_a_column_takes_its_statistics_along(random):
    spans = fit(columns_with_effects(random)).preprocessor.spans_by_column()
    starts = {name: [span.start for _, span in found] for name, found in spans.items()}
    keyed = {"shop": [0, 5, 11], "lane": [1, 7, 12], "a": [2, 9, 13], "b": [3, 9, 14]}
    assert starts == keyed | {"x": [4]}


@pytest.mark.parametrize(
    "damage", [{"packed_table": "AAAA"}, {"packed_cells": "é"}, {"members": (9,)}, {"stds": ()}]
)
def test_a_damaged_table_is_noticed(random, damage):
    preprocessor, data = fit(columns_with_effects(random)).preprocessor, spec("train.csv")
    assert not list(contradictions(preprocessor, data))
    encoding = (fitted := preprocessor.inputs["x"]).target_statistics
    damaged = encoding.replace(statistics=(encoding.statistics[0].replace(**damage),))
    preprocessor = preprocessor.replace(inputs={"x": fitted.replace(target_statistics=damaged)})
    assert "inconsistent" in next(contradictions(preprocessor, data))


def test_a_family_of_things_is_a_category():
    assert Naming.of("product_family") is Naming.CATEGORY
    assert Naming.of("family_id") is Naming.ENTITY
