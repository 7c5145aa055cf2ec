"""`netcli predict` for a language model: the token that follows a text."""

from collections.abc import Iterator, Sequence

import numpy as np

from netcli.backends import Backend
from netcli.checkpoints.trained import TrainedModel
from netcli.data.kinds.text import read_prompt
from netcli.encoders import Target
from netcli.errors import input_error
from netcli.evaluation.decisions import choose_threshold
from netcli.graph import Array
from netcli.inference.language_model import LanguageModel
from netcli.inference.options import PLAIN, PredictOptions
from netcli.inference.outputs import NOT_FINITE, Decoder, PredictionChunk
from netcli.inference.predictor import Predictor
from netcli.inference.replies import ReplyPredictor
from netcli.spec.sources import Source


class TokenPredictor:
    """The `Predictor` interface for a language model. It returns one row for a whole text."""

    def __init__(self, trained: TrainedModel, backend: Backend) -> None:
        self._model, self._language_model = trained.model, LanguageModel(trained, backend)
        self._decoder = Decoder(["prediction"], trained.model.preprocessor.targets)
        self.targets: dict[str, Target] = {}  # a token stays text, even if it is a digit

    def predict(self, source: Source, options: PredictOptions = PLAIN) -> Iterator[PredictionChunk]:
        yield self.predict_tokens(read_prompt(source, self._language_model.text), options)

    def encode(self, text: str) -> Array:
        return self._language_model.text.encode(text)

    def predict_tokens(self, tokens: Array, options: PredictOptions) -> PredictionChunk:
        for name in (x for x in ("history", "interval", "explain") if getattr(options, x)):
            raise input_error(f"--{name} does not apply to a language model")
        targets = self._decoder.targets
        threshold = choose_threshold(self._model, targets, options.threshold, options.costs)
        logits = self._language_model.next_logits(tokens.tolist())[None]
        is_finite = np.isfinite(logits.max())  # masked logits may be -inf
        warnings = [] if is_finite else [NOT_FINITE]
        return PredictionChunk({}, self._decoder.columns([logits], threshold), warnings)


AnyPredictor = Predictor | TokenPredictor | ReplyPredictor


def predictor_for(
    trained: TrainedModel, backend: Backend, outputs: Sequence[str], has_lone_rows: bool = False
) -> AnyPredictor:
    if not (text := trained.model.preprocessor.text):
        return Predictor(trained, backend, outputs, has_lone_rows)
    if outputs:
        hint = "`netcli export` gives a language model's named outputs"
        raise input_error("--output does not apply to a language model", help=hint)
    return (ReplyPredictor if text.is_chat else TokenPredictor)(trained, backend)
