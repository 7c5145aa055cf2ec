"""What holds for every column type and every kind of target, driven by their samples."""

import numpy as np
import pytest
from pydantic import TypeAdapter

from netcli.encoders import ENCODERS, TARGETS
from netcli.encoders.conformance import check_encoder, sample_column
from netcli.encoders.targets.base import AnyTarget
from netcli.graph import variable
from netcli.interchange.onnx_export import runtime
from netcli.interchange.onnx_export.graph import to_onnx_graph
from tests.data.support import load, write
from tests.export.support import write_table

# Ids give no features, and images are files: both have tests of their own.
TYPES = [cls for cls in ENCODERS.values() if cls.is_feature and cls.kind != "image"]
COLUMNS = [(cls, cells) for cls in TYPES for cells in cls.samples]
TARGET_SAMPLES = [(cls, columns) for cls in TARGETS.values() for columns in cls.samples]


def kind(value):
    return getattr(value, "kind", "")


@pytest.mark.parametrize("cls", TYPES, ids=kind)
def test_a_column_type_conforms(cls):
    check_encoder(cls)


@pytest.mark.parametrize(("cls", "cells"), COLUMNS, ids=kind)
def test_an_encoder_is_fitted_to_the_training_rows_alone(cls, cells):
    """The last half of the rows is held out, and holds the cells that the first half lacks."""
    half = len(cells) // 2
    first, others = (sample_column(part).texts()[:40] for part in (cells[:half], cells[half:]))
    fitted = []
    for held_out in (first, others):
        write_table("rows.csv", {"x": first + held_out, "z": range(80), "y": np.arange(80) % 2})
        dataset = load("rows.csv", target="y", split="time", test=0.5, columns={"x": cls.kind})
        assert len(dataset.train) == 40
        fitted.append(dataset.preprocessor.inputs["x"].encoders[0])
    assert fitted[0] == fitted[1]


def test_a_type_that_breaks_a_rule_fails_the_check(monkeypatch):
    def centred(self, column):
        centred = np.nan_to_num(column.numbers - np.nanmean([0, *column.numbers]))
        return self.with_flag(centred, column.missing)

    monkeypatch.setattr(ENCODERS["number"], "transform", centred)
    with pytest.raises(AssertionError, match="depends on other rows"):
        check_encoder(ENCODERS["number"])


def fitted_target(cls, columns):
    values = [sample_column(cells, f"y{at}").take(slice(40)) for at, cells in enumerate(columns)]
    target = cls.from_columns("y", values, horizons=1)
    present = np.flatnonzero(target.is_present(values, ""))
    values = [column.take(present) for column in values]
    return target.fit(values, ""), values


@pytest.mark.parametrize(("cls", "columns"), TARGET_SAMPLES, ids=kind)
def test_a_target_conforms(cls, columns):
    target, values = fitted_target(cls, columns)
    encoded = target.transform(values, "")
    assert target.is_consistent() and target.describe()
    assert encoded.shape == (len(values[0]), *target.row_shape) and np.isfinite(encoded).all()
    assert encoded.dtype == (np.int32 if target.holds_indices else np.float32)

    stored = TypeAdapter(AnyTarget)
    restored = stored.validate_json(stored.dump_json(target))
    assert restored == target
    np.testing.assert_array_equal(restored.transform(values, ""), encoded)

    width = target.output_width(loss := target.default_loss())
    assert target.supports(loss) and target.baseline_outputs(width).shape == (width,)
    outputs = np.random.default_rng(0).normal(size=(9, width)).astype(np.float32)
    ports = target.to_graph(node := variable("outputs", outputs.shape, outputs.dtype))
    graph = to_onnx_graph([node], [port.node for port in ports.values()], {})
    decoded = target.decode(outputs, None)
    assert list(ports) == list(decoded)
    for found, wanted in zip(
        runtime.run(graph.block, [outputs], graph.arrays), decoded.values(), strict=True
    ):
        assert found.tolist() == (
            wanted.tolist() if wanted.dtype.kind == "U" else pytest.approx(wanted, abs=1e-5)
        )


@pytest.mark.parametrize(("cls", "columns"), TARGET_SAMPLES, ids=kind)
def test_a_target_is_fitted_to_the_training_rows_alone(cls, columns):
    _, values = fitted_target(cls, columns)
    cells = {column.name: column.texts()[:20] for column in values}
    fitted = []
    for held_out in (lambda texts: texts, lambda texts: texts[:1] * 20):
        write_table("rows.csv", {"x": range(40)} | {k: x + held_out(x) for k, x in cells.items()})
        dataset = load("rows.csv", target=list(cells), task=cls.task, split="time", test=0.5)
        fitted.append(dataset.preprocessor.targets)
    assert fitted[0] == fitted[1]


def test_a_plain_config_stores_categories_as_indices():
    rows = "\n".join(f"v{row % 500},{row % 7},{row % 3}" for row in range(2000))
    dataset = load(write(f"a,b,y\n{rows}\n"), target="y", target_encoding=False)
    assert dataset.train.inputs["x"].values.shape == (2000, 2)
    assert dataset.preprocessor.inputs["x"].feature_shape == (501,)
