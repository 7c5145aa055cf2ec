"""A language model's logits for the token that follows some others."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from netcli.backends import Backend, Executable
from netcli.checkpoints.trained import Trained
from netcli.graph import Array
from netcli.model.batch import noise_arrays
from netcli.model.faults import outputs_of


class Continuer:
    def __init__(self, trained: Trained, backend: Backend) -> None:
        assert trained.model.encoding.text
        self.text, self.program = trained.model.encoding.text, trained.model.continuing()
        vocabulary = self.text.vocabulary
        self.opening = vocabulary.index("\n") if "\n" in vocabulary else 0
        self._backend, self._weights = backend, trained.weights_for(self.program)
        self._has_run = False

    def logits_after(self, tokens: Sequence[int], seed: int = 0) -> Array:
        """The model sees as many of the latest as its context."""
        seen, is_by_position = list(tokens[-self.text.context :]), self.program.outputs[0].ndim > 2
        # A causal model never reads what follows; one with a single output reads to the end.
        filling = [self.opening] * (self.text.context - len(seen))
        sample = np.array([seen + filling if is_by_position else filling + seen], np.int32)
        arrays = self._weights | noise_arrays(seed, len(tokens)) | {"batch/inputs/x": sample}
        (logits,) = outputs_of(self._executable, self.program, arrays, self._has_run)
        self._has_run = True
        return np.asarray(logits[0, len(seen) - 1] if is_by_position else logits[0])

    @cached_property
    def _executable(self) -> Executable:
        return self._backend.compile([self.program])[0]
