"""From a request's body to its reply, as `netcli predict` would answer."""

import json
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from netcli.backends import Backend
from netcli.checkpoints.trained import TrainedModel
from netcli.data import Chunk, Field, Split
from netcli.errors import InputError, Problem, input_error, listed, quoted
from netcli.evaluation.decisions import Costs
from netcli.inference.files import as_records
from netcli.inference.next_token import predictor_for
from netcli.inference.options import PLAIN, PredictOptions
from netcli.inference.outputs import Columns, PredictionChunk
from netcli.inference.predictor import Predictor
from netcli.serving.fields import TEXT_FIELD, instance_fields
from netcli.serving.instances import (
    REQUEST,
    InstanceReader,
    TooLargeError,
    parse_instances,
    row_error,
)

MAX_ROWS = 100_000
MAX_SLOW_ROWS = 1_000  # that are explained, or that a language model continues
MAX_CHAT_ROWS = 32  # since each reply takes seconds
MAX_REPLY_VALUES = 2_000_000
FLAGS = {"": True, "true": True, "1": True, "false": False, "0": False}
PARAMETERS = {  # each with its type in JSON Schema
    "explain": ("boolean", "Adds `base_value`, and each column's contribution."),
    "interval": ("number", "Adds bounds, or a set, that hold the truth this often, such as 0.9."),
    "costs": ("string", "The costs of a false positive and a false negative, such as `1,5`."),
    "threshold": ("number", "The minimum probability for predicting the positive class."),
    "history": ("boolean", "For a series, forecasts from every past window too."),
}
_PARSERS: dict[str, Any] = {
    "boolean": lambda text: FLAGS[text.lower()],
    "number": float,
    "string": Costs.parse,
}


def parse_options(query: Mapping[str, str]) -> PredictOptions:
    given = {}
    for name, text in query.items():
        if name not in PARAMETERS:
            hint = f"the parameters are {listed(PARAMETERS)}"
            raise input_error(f"there is no parameter {quoted(name)}", help=hint)
        kind, _ = PARAMETERS[name]
        try:
            given[name] = _PARSERS[kind](text)
        except (KeyError, ValueError):
            needed = "a number" if kind == "number" else "true or false"
            raise input_error(f"`{name}` must be {needed}, but is {quoted(text)}") from None
    return PredictOptions(**given)


def reworded(message: str) -> str:
    """A client knows parameters rather than options, and rows rather than lines."""
    message = re.sub(rf"(?<!\S)--({'|'.join(PARAMETERS)})\b", r"`\1`", message)
    return re.sub(r"(on |\()line (?=\d)", r"\1row ", message.removeprefix(f"{REQUEST}: "))


def to_json(value: object) -> bytes:
    """Return JSON, with null for NaN and infinity, which it lacks."""
    try:
        return json.dumps(value, allow_nan=False, separators=(",", ":")).encode()
    except ValueError:
        return to_json(json.loads(json.dumps(value), parse_constant=lambda _: None))


class Service:
    """Answers one request at a time. Everything is compiled when it is made."""

    def __init__(self, trained: TrainedModel, backend: Backend) -> None:
        self._preprocessor = preprocessor = trained.model.preprocessor
        self.fields = instance_fields(preprocessor)
        has_header = bool(preprocessor.layout and preprocessor.layout.header)
        self._reader = InstanceReader(self.fields, has_header, bool(preprocessor.window))
        self._predictor = predictor_for(trained, backend, (), has_lone_rows=True)
        self._images = {each.name for each in self.fields if each.kind == "image"}
        self.plain_columns = self._warm_up(PLAIN)
        self.optional_columns: Columns = {}
        for options in (PredictOptions(interval=0.5), PredictOptions(explain=True)):
            with suppress(InputError):  # a request for it gets this error
                self.optional_columns |= self._warm_up(options)
        with suppress(InputError):  # this imports what the columns need
            self.answer(to_json({"instances": [{each.name: None for each in self.fields}]}), PLAIN)

    def answer(self, body: bytes, options: PredictOptions) -> bytes:
        instances, window = parse_instances(body), self._preprocessor.window
        is_slow = (text := self._preprocessor.text) or options.explain
        steps = window.length if window and not options.history else 1
        limit = min(MAX_SLOW_ROWS * steps, MAX_ROWS) if is_slow else MAX_ROWS
        limit = MAX_CHAT_ROWS if text and text.is_chat else limit
        if len(instances) > limit:
            raise _too_large(f"this request may have {limit:,} rows, but has {len(instances):,}")
        records, warnings, size = [], list[str](), 0
        for chunk in self._predict(instances, options):
            if (size := size + sum(x.size for x in chunk.columns.values())) > MAX_REPLY_VALUES:
                raise _too_large(f"a reply may have {MAX_REPLY_VALUES:,} values")
            ids = {name: x for name, x in chunk.ids.items() if name not in self._images}
            records += as_records([PredictionChunk(ids, chunk.values, [])])
            warnings += map(reworded, chunk.warnings)
        return to_json({"predictions": records} | ({"warnings": warnings} if warnings else {}))

    def _predict(self, instances: list[Any], options: PredictOptions) -> Iterator[PredictionChunk]:
        if isinstance(self._predictor, Predictor):
            yield from self._predictor.predict(self._reader.source(instances), options)
            return
        for row, text in enumerate(self._reader.columns(instances)[TEXT_FIELD]):
            try:
                tokens = self._predictor.encode(text if isinstance(text, str) else "")
            except InputError as error:
                raise row_error(row, f"in `{TEXT_FIELD}`, {error.problems[0].message}") from None
            if not len(tokens):
                raise row_error(row, f"`{TEXT_FIELD}` must be a text that is not empty")
            yield self._predictor.predict_tokens(tokens, options)

    def _warm_up(self, options: PredictOptions) -> Columns:
        """Compile, predict from zeros, and return the columns that this gives."""
        if not isinstance(self._predictor, Predictor):
            return self._predictor.predict_tokens(np.zeros(1, np.int32), options).columns
        inputs = {
            name: Field(np.zeros((1, *each.row_shape), each.batch_dtype))
            for name, each in self._preprocessor.inputs.items()
        }
        ids = {"time": [""]} if self._preprocessor.window else {}
        chunk = Chunk(Split(inputs, {}, np.zeros(1, np.int32)), ids, [])
        self._predictor.compile()
        return self._predictor.predict_chunk(chunk, options)[0].columns


def _too_large(message: str) -> TooLargeError:
    return TooLargeError(Problem(message, help="send the rows in several requests"))
