"""`Model`, which builds programs from a config and its fitted preprocessor."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np

from netcli import ops
from netcli.backends import variables_of
from netcli.compiler.reorder import reorder
from netcli.data import Preprocessor, Split
from netcli.encoders import Target
from netcli.errors import input_error
from netcli.graph import Node, Program, float_default, topological, variable
from netcli.graph.context import set_context
from netcli.model.batch import Batch, reads
from netcli.model.calibration import with_weighted_decisions
from netcli.model.class_weights import class_weights
from netcli.model.ensemble import Network, averaged_predictions, own_predictions, weights_path
from netcli.model.namespace import UnknownNameError, look_up
from netcli.model.network import Forward
from netcli.model.objective import Objective, build_objective, has_named_loss, named_objective
from netcli.model.partitions import with_marked_batch
from netcli.model.pretrained_layer import Backbone
from netcli.model.step import SEED, TrainingStep, build_step, is_model_state
from netcli.nn import Scope, VariableRegistry
from netcli.nn.op_layers import Value
from netcli.ops.streams import takes_means
from netcli.pretrained.network import PretrainedNetwork
from netcli.spec import Config
from netcli.spec.formula import Formula
from netcli.system.ranks import SINGLE_PROCESS, Ranks


def inference_program(outputs: Sequence[Node]) -> Program:
    """Return a program for `outputs` that does not update the weights.

    Values that depend only on the weights are cached between runs.
    """
    weights = {x for x in topological(outputs) if x.op is variable and is_model_state(x)}
    return Program(outputs, invariant=weights).rewritten(reorder).stabilised()


def stored_output_name(target: str) -> str:
    return f"outputs/{target}"


@dataclass(frozen=True)
class ScoringProgram:
    """A program that computes the losses and predictions (`outputs`) for a batch."""

    program: Program
    outputs: list[Node]
    objective: Objective
    target_losses: list[Node]  # each prediction's per-row loss, if there are several targets
    batch_size: int
    backbones: Sequence[Backbone] = ()  # whose features it reads
    is_partitioned: bool = False  # whether the ranks run it together, all on the same batch

    @staticmethod
    def of(objective: Objective, targets: Mapping[str, Node], batch_size: int) -> "ScoringProgram":
        target_losses = [
            each.row_losses(each.output, each.expected(targets[each.target.name]))
            for each in objective.predictions
            if len(targets) > 1
        ]
        predictions = [each.output for each in objective.predictions]
        outputs = list(dict.fromkeys([*objective.losses, *predictions, *target_losses]))
        return ScoringProgram(
            inference_program(outputs), outputs, objective, target_losses, batch_size
        )


@dataclass(frozen=True)
class PredictionProgram:
    """A program that computes one output for each of `names` from a batch's inputs."""

    program: Program
    names: list[str]
    targets: list[Target]  # what the outputs predict; empty if they are not predictions
    batch_size: int
    backbones: Sequence[Backbone]  # whose features it reads


@dataclass(frozen=True)
class Model:
    config: Config
    preprocessor: Preprocessor
    ranks: Ranks = SINGLE_PROCESS  # the processes that train and score it together
    is_calibrated: bool = False  # whether scores and predictions read `calibration/` variables
    networks: tuple[Network, ...] = ()  # of a trained ensemble

    def calibrated(self) -> "Model":
        """Return the model with calibrated probabilities, or itself if it has none to calibrate."""
        targets = self.preprocessor.targets
        is_named = has_named_loss(self.config) or self.config.spec.ensemble
        if not (is_named and any(each.can_calibrate for each in targets)):
            return self
        targets = with_weighted_decisions(targets, class_weights(self.config, targets))
        preprocessor = self.preprocessor.replace(targets=targets)
        return replace(self, preprocessor=preprocessor, is_calibrated=True)

    def training_step(self, split: Split) -> TrainingStep:
        return build_step(self.config, self.preprocessor, split, self.ranks)

    @contextmanager
    def forward(
        self,
        split: Split | None,
        batch_size: int,
        is_training: bool = False,
        replacements: Mapping[str, Formula] | None = None,
        has_features: bool = False,
        runs_trained_backbones: bool = False,
    ) -> Iterator[Forward]:
        """Yield the forward pass on `Batch.from_variables`. Noise is seeded by `settings/seed`.

        For an ensemble, it is that of the first network. With `has_features`, the outputs of
        backbones are variables too, unless they are trained and it `runs_trained_backbones`.
        """
        config, path = self.config, "weights/"
        if self.networks:
            config, path = config.members[self.networks[0].member], weights_path(self.networks[0])
        scope = Scope(VariableRegistry(), np.dtype(config.spec.dtype), path, is_training)
        with float_default(scope.dtype):
            batch = Batch.from_variables(self.preprocessor, split, batch_size, SEED)
            batch = batch.with_given_features(runs_trained_backbones) if has_features else batch
            yield Forward(config, self.preprocessor, scope, batch, replacements or {})

    def _objective(self, forward: Forward) -> Objective:
        if not self.networks:
            return build_objective(forward, self.is_calibrated)
        predictions = averaged_predictions(self.config, self.networks, forward)
        return named_objective(predictions, forward.targets, self.is_calibrated)

    def scoring_program(self, split: Split, batch_size: int) -> ScoringProgram:
        with self.forward(split, batch_size, has_features=True) as forward:
            scoring = ScoringProgram.of(self._objective(forward), forward.targets, batch_size)
        return replace(scoring, backbones=_backbones_read(scoring.program, forward))

    def scoring_program_for(self, training: TrainingStep, split: Split) -> ScoringProgram:
        """Like `scoring_program`, for the weights as the ranks hold them in `training`."""
        partition, batch_size = training.partition, training.batching.batch_size
        if not any(name.startswith("weights/") for name in partition.bounds):
            return self.scoring_program(split, batch_size)
        with self.forward(
            split, batch_size, has_features=True, runs_trained_backbones=True
        ) as forward:
            scoring = ScoringProgram.of(self._objective(forward), forward.targets, batch_size)
        local, _ = partition.local_program(
            with_marked_batch(scoring.program, batch_size), batch_size
        )
        backbones = _backbones_read(scoring.program, forward)
        return replace(scoring, program=local, backbones=backbones, is_partitioned=True)

    def stored_scoring_program(self, split: Split) -> ScoringProgram:
        """Build a program that scores given outputs for all the rows of `split`, in one batch."""
        with self.forward(split, min(len(split), self.config.spec.train.batch_size)) as forward:
            predictions, dtype = own_predictions(self.config, forward), forward.scope.dtype
            for at, each in enumerate(predictions):
                name, shape = stored_output_name(each.target.name), each.output.shape[1:]
                predictions[at] = replace(each, output=variable(name, (len(split), *shape), dtype))
            stored = Batch.from_variables(self.preprocessor, split, len(split), SEED).targets
            targets = {
                name: ops.astype(y, dtype) if y.is_float else y for name, y in stored.items()
            }
            objective = named_objective(predictions, targets, self.is_calibrated)
            return ScoringProgram.of(objective, targets, len(split))

    def prediction_program(
        self, batch_size: int, names: Sequence[str] = (), has_features: bool = False
    ) -> PredictionProgram:
        """Build a deterministic program for the named outputs.

        Without `names` it gives the predictions, or the last output if there are none.
        """
        with (
            set_context(takes_means, True),
            self.forward(None, batch_size, has_features=has_features) as forward,
        ):
            predictions = self._objective(forward).predictions
        outputs = {name: _named_output(forward, name) for name in names}
        targets = [] if names else [each.target for each in predictions]
        outputs = outputs or {each.target.name: each.output for each in predictions}
        nodes = []
        for name, output in (outputs or {"prediction": forward.output}).items():
            hint = "choose another with --output NAME"
            if not isinstance(output, Node) or output.shape[:1] != (batch_size,):
                raise input_error(f"{name} does not have one row for each input row", help=hint)
            if reads(output, "targets"):
                raise input_error(f"{name} reads the target, which new rows lack", help=hint)
            nodes.append(output)
        program, names = inference_program(nodes), list(outputs) or ["prediction"]
        return PredictionProgram(
            program, names, targets, batch_size, _backbones_read(program, forward)
        )

    def pretrained_networks(self) -> list[PretrainedNetwork]:
        """Return the `pretrained` layers, of every network."""
        with self.forward(None, 1) as forward:
            self._objective(forward)
        return list(forward.pretrained.values())

    def output_names(self) -> list[str]:
        """Return the top-level names that `--output` accepts."""
        with self.forward(None, 1) as forward:
            return [name for name in forward.names if name not in forward.inputs]

    def next_token_program(self) -> Program:
        """Build a program that maps one sample of text to its next-token logits."""
        with self.forward(None, 1) as forward:
            predictions = self._objective(forward).predictions
        if not predictions:
            place, hint = forward.layers[-1].origin.place, "end it with `head`, and train it again"
            raise input_error("this model does not predict the next token", place, help=hint)
        return inference_program([predictions[0].output])

    def sampling_program(self, batch_size: int) -> Program:
        """Build a program that maps noise to the last output, with `generate` applied."""
        replacements = self.config.architecture.generate
        with self.forward(None, batch_size, replacements=replacements) as forward:
            output, last = forward.output, forward.layers[-1]
        for name, formula in replacements.items():
            if name not in forward.replaced:
                place = self.config.document.key_place("generate", name) or formula.place
                raise input_error(f"`generate` replaces outputs, and `{name}` is not one", place)
        if not isinstance(output, Node) or output.shape[:1] != (batch_size,):
            raise input_error("the last output must have a row for each sample", last.origin.place)
        if reads(output, "inputs") or reads(output, "targets"):
            raise input_error(
                "this model's output depends on its data, so it cannot generate any",
                self.config.document.key_place("generate"),
                help="replace what reads the data with noise, as in "
                '`generate: {z: "random_normal([batch, 16])"}`',
            )
        return inference_program([output])


def _backbones_read(program: Program, forward: Forward) -> list[Backbone]:
    names = {x.attributes["name"] for x in variables_of(program)}
    return [x for key, x in forward.backbones.items() if f"batch/features/{key}" in names]


def _named_output(forward: Forward, name: str) -> Value:
    try:
        return look_up(forward.names, name.split("."))
    except UnknownNameError as error:
        raise input_error(f"--output: {error}", help=error.hint) from None
