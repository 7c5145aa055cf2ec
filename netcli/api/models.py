"""`load` and `Model`: make predictions from a checkpoint."""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from netcli.api.compiled import execution_lock
from netcli.api.configs import PathLike, build_source
from netcli.api.messages import load_checked_backend, python_errors, warn
from netcli.api.sources import is_pandas
from netcli.checkpoints.trained import TrainedModel
from netcli.errors import InputError
from netcli.evaluation.decisions import Costs
from netcli.graph import Array
from netcli.inference.array_predictor import ArrayPredictor
from netcli.inference.labels import with_typed_labels
from netcli.inference.next_token import AnyPredictor, predictor_for
from netcli.inference.options import PredictOptions
from netcli.inference.outputs import Columns, concatenate_chunks, flatten_columns
from netcli.system.extras import from_extra


class Predictions(dict[str, Array]):
    """The columns that `netcli predict` writes, as arrays. A named output keeps its shape."""

    def __init__(self, columns: Columns, index: Any = None) -> None:
        super().__init__(columns)
        self._index = index

    def to_pandas(self) -> Any:
        """Return a pandas frame. If the input was a pandas frame, this has the same index."""
        import pandas  # type: ignore[import-untyped, unused-ignore]

        return pandas.DataFrame(flatten_columns(self), index=self._index)

    def to_polars(self) -> Any:
        """Return a Polars frame."""
        import polars

        return polars.DataFrame(flatten_columns(self))


class Model:
    """A trained model, as returned by `load` and `train`."""

    def __init__(self, checkpoint: PathLike) -> None:
        with python_errors():
            self._trained = TrainedModel.read(Path(checkpoint))
        self._predictors: dict[tuple[object, ...], AnyPredictor] = {}
        self._array_predictors: dict[tuple[object, ...], ArrayPredictor | None] = {}

    def __repr__(self) -> str:
        return f"<netcli.Model of {self.checkpoint}>"

    @property
    def checkpoint(self) -> Path:
        return self._trained.path

    def predict(
        self,
        data: object,
        *,
        outputs: str | Sequence[str] = (),
        threshold: float | None = None,
        costs: tuple[float, float] | None = None,
        interval: float | None = None,
        explain: bool = False,
        history: bool = False,
        threads: int | None = None,
        device: str = "cpu",
    ) -> Predictions:
        """Return one prediction for each row of `data`.

        `data` is a path, any other source, arrays or a data frame. The options are those of `netcli
        predict`. The compiled program is cached for later calls.
        """
        has_limits = threshold is not None or costs is not None or interval is not None
        is_plain = not (has_limits or outputs or explain or history)
        if (
            is_plain
            and type(data) is np.ndarray
            and (found := self._by_array(data, device, threads))
        ):
            columns, warnings = found
            if warnings:
                warn(warnings)
            return Predictions(columns)
        names = (outputs,) if isinstance(outputs, str) else tuple(outputs)
        with python_errors(), execution_lock:
            pair = None if costs is None else Costs.parse(costs)
            options = PredictOptions(threshold, pair, interval, explain, history)
            source = build_source(data)
            if (key := (device, threads, *names)) not in self._predictors:
                backend = load_checked_backend(device, threads)
                self._predictors[key] = predictor_for(
                    self._trained, backend, names, has_lone_rows=True
                )
            predictor = self._predictors[key]
            batches = list(predictor.predict(source, options))
        warn(warning for each in batches for warning in each.warnings)
        # Python has no summary, and a caller must know if the file has rows with no prediction.
        warn(x for x in batches[-1].decisions if x.startswith("left out"))
        columns = with_typed_labels(concatenate_chunks(batches), predictor.targets)
        has_index = is_pandas(data) and not self._trained.model.preprocessor.window
        return Predictions(columns, getattr(data, "index", None) if has_index else None)

    def _by_array(
        self, data: Array, device: str, threads: int | None
    ) -> tuple[Columns, list[str]] | None:
        try:
            with execution_lock:
                if (key := (device, threads)) not in self._array_predictors:
                    self._array_predictors[key] = self._array_predictor(device, threads)
                predictor = self._array_predictors[key]
                return predictor.predict(data) if predictor else None
        except (InputError, OSError):
            with python_errors():  # only now, as entering it takes a tenth of a small call
                raise

    def _array_predictor(self, device: str, threads: int | None) -> ArrayPredictor | None:
        if not ArrayPredictor.suits(self._trained):
            return None
        return ArrayPredictor(self._trained, load_checked_backend(device, threads))

    def serve(
        self,
        host: str = "127.0.0.1",
        port: int = 8000,
        *,
        max_body: float = 10,
        threads: int | None = None,
        device: str = "cpu",
    ) -> None:
        """Answer requests as `netcli serve` does, until the process is told to stop."""
        with python_errors():
            with from_extra("serve", "`Model.serve`"):
                from netcli.serving.server import serve

            backend, limit = load_checked_backend(device, threads), round(max_body * 1e6)
            serve(self._trained, backend, (host, port), limit, _announce, execution_lock)


def load(checkpoint: PathLike) -> Model:
    """Load the model in a checkpoint, or in a run folder's best checkpoint."""
    return Model(checkpoint)


def _announce(url: str) -> None:
    print(f"Serving at {url}/predict.", file=sys.stderr, flush=True)
