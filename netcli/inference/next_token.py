"""`netcli predict` for a language model: the token that follows a text."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from netcli.backends import Backend
from netcli.checkpoints.trained import NOT_FINITE_CAUSES, TrainedModel
from netcli.datasets import Target, tokens
from netcli.datasets.reading.layout import nowhere
from netcli.datasets.texts import read_text
from netcli.errors import InputError, Place, input_error
from netcli.evaluation.classification import require_a_decision
from netcli.inference.language_model import LanguageModel
from netcli.inference.predictor import PredictionChunk, Predictor, decode_outputs
from netcli.model import PredictionProgram
from netcli.spec.sources import Source

PROMPT_HINT = "name a text file, or continue a prompt with `netcli generate`"


class TokenPredictor:
    """The `Predictor` interface for a language model. It returns one row for a whole text."""

    def __init__(self, trained: TrainedModel, backend: Backend) -> None:
        self._language_model = LanguageModel(trained, backend)
        self._text, targets = self._language_model.text, list(trained.model.encoding.targets)
        self._predicting = PredictionProgram(
            self._language_model.program, ["prediction"], targets, 1
        )
        self.targets: dict[str, Target] = {}  # a token stays text, even if it is a digit

    def predict(
        self, source: Source, threshold: float | None = None, history: bool = False
    ) -> Iterator[PredictionChunk]:
        if history:
            raise input_error("--history does not apply to a language model")
        require_a_decision(threshold, self._predicting.targets)
        logits = self._language_model.next_logits(self._last_tokens(source).tolist())[None]
        is_finite = np.isfinite(logits.max())  # masked logits may be -inf
        warnings = [] if is_finite else [f"some outputs are not finite: {NOT_FINITE_CAUSES}"]
        yield PredictionChunk({}, decode_outputs(self._predicting, [logits], threshold), warnings)

    def _last_tokens(self, source: Source) -> np.ndarray:
        try:
            text = read_text(source, Path(), nowhere)
        except InputError as error:
            raise InputError(*(replace(x, help=PROMPT_HINT) for x in error.problems)) from None
        if not (pieces := tokens.cut(text.content, self._text.unit)):
            raise input_error("this text is empty", Place(text.file))
        return tokens.indices_of(pieces, self._text.vocabulary, text.file)[-self._text.context :]


AnyPredictor = Predictor | TokenPredictor


def predictor_for(trained: TrainedModel, backend: Backend, outputs: Sequence[str]) -> AnyPredictor:
    if not trained.model.encoding.text:
        return Predictor(trained, backend, outputs)
    if outputs:
        hint = "`netcli export` gives a language model's named outputs"
        raise input_error("--output does not apply to a language model", help=hint)
    return TokenPredictor(trained, backend)
