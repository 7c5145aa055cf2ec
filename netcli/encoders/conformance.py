"""What must hold for any column type, checked on its `samples`."""

from collections.abc import Sequence

import numpy as np
from pydantic import TypeAdapter

from netcli.encoders.columns.number import NumberEncoder
from netcli.encoders.encoder import AnyEncoder, Encoder, detect_type, fit_encoder
from netcli.encoders.ports import Ports
from netcli.interchange.onnx_export import runtime
from netcli.interchange.onnx_export.graph import to_onnx_graph
from netcli.interchange.onnx_export.operators import TEXT
from netcli.readers.column import Column

MIN_ROWS = 40


def check_encoder(cls: type[Encoder]) -> None:
    """Raise `AssertionError` unless a registered type works on each of its samples."""
    assert cls.samples, f"{cls.kind} has no samples"
    for cells in cls.samples:
        column = sample_column(cells)
        if cls.detect.__func__ is not Encoder.detect.__func__:  # type: ignore[attr-defined]
            found = detect_type(column)
            assert found is cls, f"{cells[:3]} are detected as {found.kind}"
        options = cls.configure(column, cls.Options.model_construct())
        with_missing = Column.from_texts([*column.texts(), ""], column.name)
        # Fitted to the first cell alone, it meets the others as unseen values.
        for training in (column, column.take(slice(1))):
            _check_fitted(fit_encoder(cls, training, options), with_missing)


def sample_column(cells: Sequence[str], name: str = "x") -> Column:
    """Repeat a sample's cells until there are enough to detect a type."""
    return Column.from_texts([*cells] * -(-MIN_ROWS // len(cells)), name)


def _check_fitted(fitted: Encoder, column: Column) -> None:
    def transform(encoder: Encoder, cells: Column) -> np.ndarray:
        values = encoder.transform(cells).astype(np.float32).reshape(len(cells), -1)
        assert values.shape[1] == encoder.width, "`features` must name each value of a cell"
        return values

    assert fitted.is_consistent() and fitted.describe(), "it must be consistent, and described"
    encoded = transform(fitted, column)
    assert np.isfinite(encoded).all(), "`transform` must be finite"
    assert fitted.missing(column)[-1], "an empty cell must be missing"
    alone = [transform(fitted, Column.from_texts([text], column.name)) for text in column.texts()]
    np.testing.assert_array_equal(np.concatenate(alone), encoded, "a row depends on other rows")

    stored = TypeAdapter[Encoder](AnyEncoder)
    restored = stored.validate_json(stored.dump_json(fitted))
    assert restored == fitted, "it must survive a checkpoint"
    np.testing.assert_array_equal(transform(restored, column), encoded, "a stored copy differs")

    features = fitted.to_graph(ports := Ports(len(column)))
    (port,) = ports.declared
    raw = encoded.astype(port.dtype).reshape(port.shape) if port.ndim > 1 else column.numbers
    if port.dtype == TEXT:
        raw = np.array(column.texts())
    elif isinstance(fitted, NumberEncoder):
        raw = fitted.parse(column)
    graph = to_onnx_graph([port], [features.values], {})
    (values,) = runtime.run(graph.block, [raw], graph.arrays)
    np.testing.assert_allclose(values, encoded, 1e-5, 1e-5, err_msg="`to_graph` differs")
