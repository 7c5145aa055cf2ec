"""Fitting each input to the training rows, as a `Schema` says."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from netcli.data.dates import training_format
from netcli.data.layout import MAIN_INPUT
from netcli.data.memory import PARSED_FRACTION, usable_memory
from netcli.data.rows import Rows
from netcli.data.schema import Schema
from netcli.encoders import (
    CategoryInput,
    ColumnOptions,
    ColumnsInput,
    Encoder,
    Input,
    InputOptions,
    SubwordsInput,
    Target,
    TensorInput,
)
from netcli.encoders.columns.category import MAX_ONE_HOT, CategoryEncoder, CategoryOptions
from netcli.encoders.columns.date import DateOptions
from netcli.encoders.encoder import fit_encoder
from netcli.encoders.inputs.base import take_rows
from netcli.encoders.subwords import Subwords
from netcli.errors import InputError, Locate, Place, input_error, listed, quoted
from netcli.readers.column import Column
from netcli.spec.columns import ColumnSpec
from netcli.spec.data import DataSpec
from netcli.spec.images import Moments
from netcli.system.threads import thread_map

MIN_THREADED_ROWS = 50_000
WORKING_BYTES = 32  # for each row of a column that is being fitted


@dataclass(frozen=True)
class Fitter:
    """Hands encoders the `training` rows alone, so that no statistic comes from the others."""

    rows: Rows
    training: np.ndarray  # increasing, since a column is read far faster in its own order
    schema: Schema
    data: DataSpec
    locate: Locate
    warnings: dict[str, str] = field(default_factory=dict)  # by column

    def fit_target(self, target: Target) -> Target:
        values, file = self.rows.targets[target.name], self.rows.file
        present = self.training[target.is_present(values, file)[self.training]]
        if not len(present):
            raise input_error(f"no training row has a value for {quoted(target.name)}", Place(file))
        return target.fit(take_rows(values, present), file)

    def fit_inputs(self) -> dict[str, Input]:
        data, names = self.data, self.rows.inputs
        if (data.shape or data.scale) and MAIN_INPUT not in names:
            key = "shape" if data.shape else "scale"
            raise input_error(
                f"`{key}` is for the input `x`, but the inputs are {listed(map(quoted, names))}",
                self.locate(key),
                help=f"give it to one, as in `inputs: {{NAME: {{columns: [...], {key}: ...}}}}`",
            )
        fitted = {name: self._fit_input(name) for name in names}
        if all(isinstance(each, TensorInput) for each in fitted.values()):
            self._reject_column_options()
        return fitted

    def _fit_input(self, name: str) -> Input:
        values, keys = self.rows.inputs[name], self._input_options(name)
        if isinstance(values, np.ndarray):
            return TensorInput.fit(values, self.training, keys, self.rows.file)
        if subwords := self.subwords(name):
            return self._fit_subwords(name, values, subwords)
        is_typed = all(column.name in self.schema.columns for column in values)
        specs = [self.schema.columns[column.name].spec for column in values] if is_typed else []
        for column, spec in zip(values, specs, strict=False):
            if holds := spec.type.needs_own_input(spec.options):
                self._require_alone(column, spec, holds, values)
                options = self._with_defaults(spec.type, spec.options)
                return spec.type.fit_input(column.take(self.training), options, keys)
        if keys.shape:
            return TensorInput.fit(values, self.training, keys, self.rows.file)
        keys.reject_scale(len(values))
        return self._fit_columns(name, values, specs)

    def subwords(self, name: str) -> Subwords | None:
        """Return the published tokenizer that the config gives an input, if it gives one."""
        if not (tokenizer := self.data.input_keys(name).tokenizer):
            return None
        return Subwords.of_model(tokenizer.name, self._input_options(name).locate("tokenizer"))

    def _fit_subwords(self, name: str, columns: list[Column], subwords: Subwords) -> Input:
        """Columns that the config does not list must look like text, unless there is only one."""
        tokenizer = self.data.input_keys(name).tokenizer
        assert tokenizer
        specs = {x.name: found.spec for x in columns if (found := self.schema.columns.get(x.name))}
        for key in (key for key, spec in specs.items() if spec.type.kind == "image"):
            message = f"{subwords.name} reads text, but {quoted(key)} holds images"
            hint = "name a model for images, such as facebook/dinov2-small"
            raise input_error(message, Place(self.rows.file), help=hint)
        texts = [key for key, spec in specs.items() if spec.type.kind == "text"]
        if name not in self.data.inputs and 1 < len(columns) > len(texts):
            others = listed((quoted(x.name) for x in columns if x.name not in texts), most=3)
            example = quoted(texts[0])[1:-1] if texts else "COLUMN"
            raise input_error(
                f"the tokenizer of {subwords.name} reads text, but this input also has {others}",
                self.locate("tokenizer") or Place(self.rows.file),
                help=f"give the text its own with `inputs: {{text: [{example}]}}`, which the model "
                f"reads with `from: text`; or use it alone with `features: [{example}]`",
            )
        training = [column.take(self.training) for column in columns]
        return SubwordsInput.fit(training, subwords, tokenizer.length)

    def _input_options(self, name: str) -> InputOptions:
        keys = self.data.input_keys(name)
        locate = self.locate if keys is self.data else partial(self.locate, "inputs", name)
        if isinstance(keys.scale, Moments):
            return InputOptions(keys.shape, None, keys.scale.mean, keys.scale.std, locate)
        return InputOptions(keys.shape, keys.scale, locate=locate)

    def _fit_columns(self, name: str, columns: list[Column], specs: list[ColumnSpec]) -> Input:
        def attempt(at: int) -> Encoder | InputError:
            try:
                return self._fit_column(columns[at], specs[at])
            except InputError as error:
                return error

        threads = 1
        if (count := len(self.rows)) >= MIN_THREADED_ROWS:
            threads = int(PARSED_FRACTION * usable_memory() / (WORKING_BYTES * count))
        results = thread_map(attempt, range(len(columns)), threads)
        if errors := [result for result in results if isinstance(result, InputError)]:
            raise InputError(*(problem for error in errors for problem in error.problems))
        encoders = tuple(result for result in results if isinstance(result, Encoder))
        steps = (window.length,) if (window := self.data.window) and window.length else ()
        ahead = layout.names(layout.known) if (layout := self.rows.layout) else []
        known = tuple(at for at, column in enumerate(columns) if column.name in ahead)
        # A lone category is the model's to embed, unless it has options of its own.
        is_lone = len(columns) == 1 and not known and not (steps and name == MAIN_INPUT)
        if is_lone and isinstance(encoders[0], CategoryEncoder) and not specs[0].has_options:
            return CategoryInput(column=encoders[0].replace(units=0), shape=steps)
        return ColumnsInput(columns=encoders, steps=steps, known=known)

    def _fit_column(self, column: Column, spec: ColumnSpec) -> Encoder:
        is_inferred = self.schema.columns[column.name].is_inferred
        type, options = spec.type, spec.options
        if isinstance(options, DateOptions) and not options.format:
            options = options.model_copy(update={"format": training_format(column, self.rows)})
        try:
            options = type.configure(column, self._with_defaults(type, options))
        except InputError as error:
            if not is_inferred or type.is_strict or len(column.factorize()[0]) > MAX_ONE_HOT:
                raise
            problem = error.problems[0]
            self.warnings[column.name] = (
                f"{quoted(column.name)} is read as categories, because {problem.message}; to read "
                f"it as {type.plural or type.kind + 's'}, {problem.help}"
            )
            type, options = CategoryEncoder, self._with_defaults(CategoryEncoder, CategoryOptions())
        fitted = fit_encoder(type, column.take(self.training), options)
        return fitted.for_windows(options) if self.data.window else fitted

    def _with_defaults(self, type: type[Encoder], options: ColumnOptions) -> ColumnOptions:
        return options.with_defaults(getattr(self.data, type.shared_options, None))

    def _require_alone(
        self, column: Column, spec: ColumnSpec, holds: str, columns: Sequence[Column]
    ) -> None:
        subject = f"{quoted(column.name)} holds {holds}"
        if self.data.window:
            hint = "leave it out with `ignore`"
            raise input_error(f"{subject}, which a window cannot", self.locate("window"), help=hint)
        if others := [quoted(other.name) for other in columns if other is not column]:
            name, group = (
                column.name if column.name.isidentifier() else f'"{column.name}"',
                spec.type.kind,
            )
            raise input_error(
                f"{subject}, so it cannot share an input with {listed(others, most=3)}",
                self.locate("inputs") or Place(column.file),
                help=f"give it its own with `inputs: {{{group}: [{name}]}}`, which the model reads "
                f"with `from: {group}`; or use it alone with `features: [{name}]`",
            )

    def _reject_column_options(self) -> None:
        data = self.data
        # An id, or the dates that split the rows, may stand beside a tensor.
        typed = [x for x in data.columns.values() if x.type.is_feature and x.type.kind != "date"]
        shared = data.categories
        is_for_classes = shared and shared.model_fields_set == {"merge_spellings"}
        categories = None if is_for_classes else shared
        options = {"columns": typed, "numbers": data.numbers, "categories": categories}
        for key in filter(options.get, options):
            raise input_error(
                f"`{key}` is for columns that are encoded one by one, but these rows are tensors",
                self.locate(key),
                help=f"remove `{key}`",
            )
