"""A stored run reads tables by the rules that it was trained under."""

import pytest

from netcli.data import load_dataset
from netcli.data.layout import Layout
from netcli.data.loading import Loader
from netcli.data.training_source import Precedent
from tests.data.support import (
    assert_same_rows,
    held_out_rows,
    inputs,
    prediction_chunks,
    spec,
    write,
)

TEXT = "shop,rate,y\n" + "'a',55%,1\n'b',45%,2\n'a',50%,4\n" * 9 + "Total,50%,63\n"


def test_the_first_revision_keeps_totals_quotes_and_per_cents():
    data = spec(write(TEXT), target="y", task="regression", validation=0.3)
    first = Layout(header=None, width=1, inputs={}, targets={})
    dataset = Loader(data, 0, stored=first).load(True, Precedent())
    fitted = dataset.preprocessor
    shop, rate = fitted.inputs["x"].columns
    assert len(dataset.train) + len(dataset.validation) == 28
    assert "'a'" in shop.categories
    assert rate.mean == pytest.approx(50, abs=3)

    resumed = load_dataset(data, 0, precedent=Precedent(fitted, dataset.record))
    assert resumed.fingerprint == dataset.fingerprint != load_dataset(data, 0).fingerprint
    assert_same_rows(held_out_rows(data, 0, dataset)[1], dataset.validation)
    (chunk,) = prediction_chunks("train.csv", dataset)
    assert inputs(chunk.split).tolist() == dataset.train.inputs["x"].values.tolist()
