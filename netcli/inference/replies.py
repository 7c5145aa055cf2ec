"""`netcli predict` for a chat model: its likeliest reply to each prompt."""

from collections.abc import Iterator

import numpy as np

from netcli.backends import Backend
from netcli.checkpoints.trained import TrainedModel
from netcli.data.kinds.text import read_text
from netcli.encoders import Target
from netcli.errors import Place, input_error
from netcli.graph import Array
from netcli.inference.language_model import language_model_for
from netcli.inference.options import PLAIN, PredictOptions
from netcli.inference.outputs import PredictionChunk
from netcli.inference.sampling import Sampling, chat_prompt, text_after
from netcli.readers.conversations import read_prompts
from netcli.spec.sources import Source

GREEDY = Sampling(length=500, temperature=0)


class ReplyPredictor:
    """The `Predictor` interface for a model that learned conversations."""

    def __init__(self, trained: TrainedModel, backend: Backend) -> None:
        assert trained.model.preprocessor.text
        self._trained, self._backend = trained.merged(), backend
        self._text = trained.model.preprocessor.text
        self._make_room(self._text.context)
        self.targets: dict[str, Target] = {}

    def predict(self, source: Source, options: PredictOptions = PLAIN) -> Iterator[PredictionChunk]:
        """Every line is checked before the first reply, since replies are slow."""
        file, content = read_text(source)
        prompts = [
            np.array(chat_prompt(self._text, messages, Place(file, line)))
            for line, messages in read_prompts(content, file)
        ]
        if not prompts:
            raise input_error("this file has no prompts", Place(file))
        return (self.predict_tokens(each, options) for each in prompts)

    def encode(self, text: str) -> Array:
        messages = [{"role": "user", "content": text}]
        return np.array(chat_prompt(self._text, messages) if text else [], np.int32)

    def predict_tokens(self, tokens: Array, options: PredictOptions) -> PredictionChunk:
        for name in (name for name, x in vars(options).items() if x != getattr(PLAIN, name)):
            raise input_error(f"--{name} does not apply to a chat model")
        if len(tokens) > self._longest_prompt:
            self._make_room(2 * len(tokens))
        reply = "".join(text_after(self._model, tokens.tolist(), GREEDY))
        return PredictionChunk({}, {"prediction": np.array([reply], object)}, [])

    def _make_room(self, prompt: int) -> None:
        self._longest_prompt = prompt
        self._model = language_model_for(self._trained, self._backend, prompt, GREEDY.length)
