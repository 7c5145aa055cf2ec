"""Running a saved language model to get next-token logits."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from netcli.backends import Backend
from netcli.checkpoints.trained import TrainedModel
from netcli.encoders.chat import common_length
from netcli.graph import Array
from netcli.model.batch import seed_arrays
from netcli.model.decoding import CacheLimits, decoding_program
from netcli.model.index_errors import CheckedProgram

MIN_CAPACITY = 128  # it doubles from here, so that few sizes are ever compiled
PIECE = 32  # tokens of a prompt that are read at once
MIN_PIECES = 4  # fewer do not repay their program


class LanguageModel:
    """Reads the whole context again for each token, which suits any model."""

    def __init__(self, trained: TrainedModel, backend: Backend) -> None:
        assert trained.model.preprocessor.text
        self.text, self.trained, self._backend = trained.model.preprocessor.text, trained, backend

    @cached_property
    def _window(self) -> tuple[CheckedProgram, dict[str, Array]]:
        program = self.trained.model.next_token_program()
        return CheckedProgram(program, self._backend), self.trained.weights_for(program)

    def next_logits(self, tokens: Sequence[int], seed: int = 0) -> Array:
        """Return the logits of the token after `tokens`, given the last `context` of them."""
        runner, weights = self._window
        last, has_positions = tokens[-self.text.context :], runner.program.outputs[0].ndim > 2
        sample = self.text.padded(last, has_positions)
        (logits,) = runner.run(
            weights | seed_arrays(seed, len(tokens)) | {"batch/inputs/x": sample}
        )
        return np.asarray(logits[0, len(last) - 1] if has_positions else logits[0])


class CachedLanguageModel(LanguageModel):
    """Reads only the tokens that are new since the last call, and keeps their keys and values."""

    def __init__(
        self, trained: TrainedModel, backend: Backend, limits: CacheLimits, tokens: int
    ) -> None:
        """`tokens` is the most that it will be given."""
        super().__init__(trained, backend)
        wanted = max(MIN_CAPACITY, 1 << (tokens - 1).bit_length())
        self._limits = limits
        self._capacity = limits.capacity if limits.is_fixed else min(wanted, limits.capacity)
        self._single = self._runner(1)
        cache = {
            x.attributes["name"]: np.zeros(x.shape, x.dtype) for x in self._single.program.updates
        }
        self._arrays = trained.weights_for(self._single.program) | seed_arrays(0, 0) | cache
        self._held = np.zeros(0, np.int64)  # the tokens in the cache

    def _runner(self, length: int) -> CheckedProgram:
        return CheckedProgram(
            decoding_program(self.trained.model, length, self._capacity), self._backend
        )

    @cached_property
    def _pieces(self) -> CheckedProgram:
        return self._runner(PIECE)

    def next_logits(self, tokens: Sequence[int], seed: int = 0) -> Array:
        """Past its capacity, a published model forgets the earlier half, and rereads the rest."""
        if (excess := len(tokens) - self._capacity) > 0:
            if self._limits.is_fixed:
                return super().next_logits(tokens, seed)
            half = max(1, self._capacity // 2)
            tokens = tokens[-(-excess // half) * half :]
        earlier, self._held = self._held, np.array(tokens)
        done = common_length(earlier, self._held[:-1])
        if len(tokens) - done > MIN_PIECES * PIECE:
            while len(tokens) - done > PIECE:
                self._read(self._pieces, tokens[done : done + PIECE], done)
                done += PIECE
        for position in range(done, len(tokens)):
            logits = self._read(self._single, tokens[position : position + 1], position)
        return logits

    def _read(self, runner: CheckedProgram, piece: Sequence[int], start: int) -> Array:
        given = {"inputs/x": [piece], "start": start}
        return runner.run(
            self._arrays | {f"batch/{k}": np.array(x, np.int32) for k, x in given.items()}
        )[0]


def language_model_for(
    trained: TrainedModel, backend: Backend, prompt: int, length: int
) -> LanguageModel:
    """Return the faster way to add `length` tokens to a prompt of so many."""
    trained, limits = trained.merged(), CacheLimits.of(trained.model)
    if not limits or (limits.is_fixed and min(limits.capacity - prompt, length) < MIN_CAPACITY):
        return LanguageModel(trained, backend)
    return CachedLanguageModel(trained, backend, limits, prompt + length)
