"""Running a saved language model to get next-token logits."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from netcli.backends import Backend, Executable
from netcli.checkpoints.trained import TrainedModel
from netcli.graph import Array
from netcli.model.batch import seed_arrays
from netcli.model.index_errors import run_checked


class LanguageModel:
    """A saved language model, compiled on first use."""

    def __init__(self, trained: TrainedModel, backend: Backend) -> None:
        assert trained.model.preprocessor.text
        self.text, self.program = (
            trained.model.preprocessor.text,
            trained.model.next_token_program(),
        )
        self._backend, self._weights = backend, trained.weights_for(self.program)
        self._has_run = False

    def next_logits(self, tokens: Sequence[int], seed: int = 0) -> Array:
        """Return the logits of the token after `tokens`, given the last `context` of them."""
        last, has_positions = tokens[-self.text.context :], self.program.outputs[0].ndim > 2
        sample = self.text.padded(last, has_positions)
        arrays = self._weights | seed_arrays(seed, len(tokens)) | {"batch/inputs/x": sample}
        (logits,) = run_checked(self._executable, self.program, arrays, self._has_run)
        self._has_run = True
        return np.asarray(logits[0, len(last) - 1] if has_positions else logits[0])

    @cached_property
    def _executable(self) -> Executable:
        return self._backend.compile([self.program])[0]
