"""A saved model's predictions for new rows, in the original labels and units."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property

from netcli.backends import Backend
from netcli.checkpoints.trained import TrainedModel
from netcli.data import Chunk, Preprocessor, kind_of
from netcli.encoders import Target
from netcli.errors import input_error
from netcli.evaluation.conformal import Conformal, read_conformal, require_boundable
from netcli.evaluation.decisions import choose_threshold
from netcli.evaluation.summaries import summarise_rows
from netcli.inference.explainer import Explainer, stored_background
from netcli.inference.options import PLAIN, PredictOptions
from netcli.inference.outputs import NOT_FINITE, Columns, Decoder, PredictionChunk, are_finite
from netcli.inference.runner import Runner
from netcli.spec.sources import Source
from netcli.system.isolation import iterated_with_polars


class Predictor:
    """Computes the predictions, or else the named `outputs`. It compiles once for all sources."""

    def __init__(
        self,
        trained: TrainedModel,
        backend: Backend,
        outputs: Sequence[str] = (),
        has_lone_rows: bool = False,
    ) -> None:
        self._trained, self._preprocessor = trained, trained.model.preprocessor
        self._runner = Runner(trained, backend, outputs, has_lone_rows)
        self._decoder = Decoder(self._runner.model.names, self._runner.model.targets)

    @property
    def targets(self) -> dict[str, Target]:
        """The targets, keyed by the name of their prediction column."""
        return self._decoder.by_column

    def compile(self) -> None:
        self._runner.compile()

    def predict(self, source: Source, options: PredictOptions = PLAIN) -> Iterator[PredictionChunk]:
        """Yield the predictions for `source`, one chunk of rows at a time."""
        if options.history and not self._preprocessor.window:
            raise input_error("--history is for a model that was trained on a `window`")
        has_warned = False
        for chunk in iterated_with_polars(_chunks, source, self._preprocessor, options.history):
            result, is_finite = self.predict_chunk(chunk, options)
            if not (has_warned or is_finite):
                result, has_warned = replace(result, warnings=[*result.warnings, NOT_FINITE]), True
            yield result

    def predict_chunk(self, chunk: Chunk, options: PredictOptions) -> tuple[PredictionChunk, bool]:
        """Return the predictions for encoded rows, and whether they are all finite."""
        targets = self._decoder.targets
        threshold = choose_threshold(self._trained.model, targets, options.threshold, options.costs)
        bounds = self._bounds if options.interval else ()
        explainer = self._explainer if options.explain else None
        outputs = self._runner.run_split(chunk.split)
        added: list[Columns] = [{} for _ in targets]
        if options.interval:
            features = summarise_rows(self._preprocessor, chunk.split)
            pairs = zip(bounds, outputs, strict=True)
            added = [each.columns(own, features, options.interval) for each, own in pairs]
        if explainer:
            explained = explainer.columns(chunk.split, outputs)
            added = [x | y for x, y in zip(added, explained, strict=True)]
        window = self._preprocessor.window
        result = self._decoder.predictions(chunk, outputs, window, threshold, added)
        return result, are_finite([*outputs, *(() if chunk.absent else result.values.values())])

    @cached_property
    def _bounds(self) -> list[Conformal]:
        return read_conformal(self._trained.checkpoint, self._decoder.targets)

    @cached_property
    def _explainer(self) -> Explainer:
        require_boundable(self._decoder.targets, "--explain")
        return Explainer(self._runner, stored_background(self._trained.checkpoint))


def _chunks(source: Source, preprocessor: Preprocessor, history: bool) -> Iterator[Chunk]:
    return kind_of(preprocessor).chunks(source, preprocessor, history)
