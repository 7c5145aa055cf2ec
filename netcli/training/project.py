"""A config with its data loaded and its model built, but not compiled."""

import functools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from netcli.backends.cpu.target import cpu_target
from netcli.compiler import make_plan
from netcli.data import Dataset, Preprocessor, Split, load_dataset
from netcli.data.layout import MAIN_INPUT
from netcli.data.sources.folders import resolve_folders
from netcli.data.training_source import NO_PRECEDENT, Precedent
from netcli.encoders import TensorInput
from netcli.errors import listed
from netcli.evaluation.monitor import Monitor
from netcli.graph.context import collector_paused
from netcli.model import Model, TrainingStep
from netcli.model.batch import fields_of
from netcli.model.checks import model_warnings, require_causal
from netcli.model.ensemble import own_predictions, require_same_outputs
from netcli.nn.transforms import name_of
from netcli.spec import Config
from netcli.spec.formula import Formula
from netcli.spec.pretrained import require_own_tokenizers, with_pretrained_inputs
from netcli.system.isolation import with_polars
from netcli.system.machine import free_memory, usable_cores
from netcli.system.ranks import SINGLE_PROCESS, Ranks
from netcli.training.ensemble.checks import require_refittable, require_usable_start
from netcli.training.ensemble.rows import EnsembleRows
from netcli.training.frozen import FrozenBackbones
from netcli.training.warm_start.rehearsal import make_rehearsal, with_rehearsal
from netcli.training.warm_start.source import WarmStartSource
from netcli.training.warm_start.weights import WarmStart, load_warm_start


@dataclass(frozen=True)
class Project:
    config: Config
    dataset: Dataset
    model: Model
    training: TrainingStep
    monitor: Monitor
    warm_start: WarmStart
    decisions: Sequence[str] = ()  # those that `config` now spells out
    members: "Mapping[str, Project]" = field(default_factory=dict)  # of an ensemble, by name
    ensemble_rows: EnsembleRows | None = None
    frozen: FrozenBackbones = field(default_factory=FrozenBackbones)

    @staticmethod
    def load(
        config: Config, precedent: Precedent = NO_PRECEDENT, ranks: Ranks = SINGLE_PROCESS
    ) -> "Project":
        """Load a new run; or, given a preprocessor in `precedent`, one that has started."""
        is_new = precedent.preprocessor is None
        if source := WarmStartSource.of(config) if is_new else None:
            earlier, kept = source.earlier_run, source.continuation(config)
            precedent = replace(precedent, earlier=earlier, continuation=kept)
        locate = functools.partial(config.document.place, "data")
        needs_target = _needs_target(config)
        if is_new:
            require_own_tokenizers(config := with_pretrained_inputs(config))
        config, decisions = with_folders_resolved(config) if is_new else (config, [])
        config = _with_window_settled(config, source) if is_new else config
        dataset = with_polars(
            load_dataset, config.spec.data, config.spec.seed, locate, needs_target, precedent, ranks
        )
        if is_new and (shape := _shape_to_keep(config, dataset.preprocessor)):
            data = config.spec.data.model_copy(update={"shape": shape})
            return Project.load(config.with_data(data), precedent, ranks)
        rehearsal = {} if is_new else dict(dataset.record.rehearsal)
        if source and source.checkpoint and (kept := precedent.continuation) and kept.keeps_targets:
            is_balanced = config.spec.data.class_weight == "balanced"
            rehearsal = make_rehearsal(source.checkpoint, dataset, config.spec.seed, is_balanced)
        dataset = with_rehearsal(dataset, rehearsal)
        project = replace(Project._build(config, dataset, ranks, is_new), decisions=decisions)
        project = (
            project._with_members(source, is_new) if config.members else project._started(source)
        )
        return project._with_pretrained_weights(is_new)

    @staticmethod
    def _build(config: Config, dataset: Dataset, ranks: Ranks, is_new: bool) -> "Project":
        model = Model(config, dataset.preprocessor, ranks)
        with collector_paused():
            training = model.training_step(dataset.train)
        if config.architecture.generate:  # build it here, so that its errors show before training
            model.sampling_program(training.batching.batch_size)
        predictions, targets = training.objective.predictions, len(dataset.preprocessor.targets)
        monitor = Monitor.of(config, predictions, targets)
        if (
            is_new
            and dataset.preprocessor.text
            and 2 * training.state_bytes < free_memory() * ranks.count
        ):
            require_causal(model, training)  # this runs the model
        return Project(config, dataset, model, training, monitor, WarmStart())

    def _started(self, source: WarmStartSource | None) -> "Project":
        if not source:
            return self
        names = {name_of(x).replace("/", ".") for x in self.training.variables.parameters}
        return replace(self, warm_start=load_warm_start(self.training, source.for_model(names)))

    def _with_members(self, source: WarmStartSource | None, is_new: bool) -> "Project":
        config = self.config
        with self.model.forward(None, self.training.batching.batch_size) as forward:
            wanted = own_predictions(config, forward)
        if source:
            require_usable_start(config, source)
        size = sum(math.prod(each.output.shape[1:]) for each in wanted)
        rows, members = EnsembleRows.of(config, self.dataset, size), {}
        for name, own in config.members.items():
            dataset = replace(self.dataset, train=rows.whole)
            member = Project._build(own, dataset, self.model.ranks, is_new)
            require_same_outputs(config, name, member.training.objective.predictions, wanted)
            require_refittable(config, own, member.training)
            if source and name in source.dropped_members:
                members[name] = replace(member, warm_start=WarmStart(is_dropped=True))
            elif source and source.members and name not in source.members:
                warning = f"{source.label} has no member {name}, so that starts afresh"
                members[name] = replace(member, warm_start=WarmStart(warnings=[warning]))
            else:
                members[name] = member._started(source and source.for_member(name))
        return replace(self, members=members, ensemble_rows=rows)

    def _with_pretrained_weights(self, is_new: bool) -> "Project":
        """Check the published weights, and let every network share the frozen backbones."""
        for part in self.parts.values() if is_new else ():
            for network in part.training.forward.pretrained.values():
                if any(
                    x.attributes["name"] not in part.warm_start.arrays
                    for x in network.modules.weights
                ):
                    _ = network.files
        frozen = FrozenBackbones.of(each.training for each in self.parts.values())
        if not frozen.backbones:
            return self

        def sharing(part: Project) -> Project:
            start = part.warm_start
            if part.training.forward.frozen_states:
                start = replace(start, arrays=frozen.take_weights(start.arrays))
            return replace(
                part, dataset=part.dataset.mapped(frozen.attach), warm_start=start, frozen=frozen
            )

        members = {name: sharing(member) for name, member in self.members.items()}
        rows = self.ensemble_rows and self.ensemble_rows.mapped(frozen.attach)
        return replace(sharing(self), members=members, ensemble_rows=rows)

    @property
    def parts(self) -> "Mapping[str, Project]":
        """What is trained: each member of an ensemble by name, or else itself, with no name."""
        return self.members or {"": self}

    @property
    def parameters(self) -> int:
        """Those of the model, or of one network of each member."""
        steps = [each.training for each in self.parts.values()]
        shared = [
            x for each in steps for x in each.forward.frozen_states & {*each.variables.parameters}
        ]
        repeated = sum(x.size for x in shared) - sum(x.size for x in set(shared))
        return sum(each.parameters for each in steps) - repeated

    @property
    def largest_part(self) -> "Project":
        return max(self.parts.values(), key=lambda each: each.training.parameters)

    @property
    def folds(self) -> int:
        return len(self.ensemble_rows.training) if self.ensemble_rows else 1

    @property
    def training_steps(self) -> list[TrainingStep]:
        """The step of each network that trains at the same time."""
        return [each.training for each in self.parts.values()] * self.folds

    @property
    def held_out(self) -> dict[str, Split]:
        """The validation and test splits that exist, by name."""
        splits = {"validation": self.dataset.validation, "test": self.dataset.test}
        return {name: split for name, split in splits.items() if split}

    @property
    def selects_best_epoch(self) -> bool:
        """Whether validation picks the best epoch. Phases share no score, so they use the last."""
        return bool(self.dataset.stopping) and not self.config.spec.train.phases

    @property
    def summary(self) -> list[tuple[str, str]]:
        starts = dict.fromkeys(each.warm_start.summary for each in self.parts.values())
        decisions = [("read", decision) for decision in self.decisions]
        return self.dataset.summary + decisions + [("start", start) for start in starts if start]

    @property
    def warnings(self) -> list[str]:
        steps = [each.training for each in self.members.values()]
        own = (warning for each in self.parts.values() for warning in each._model_warnings(steps))
        warnings = [*self.dataset.warnings, *dict.fromkeys(own)]
        if self.config.spec.train.early_stopping and not (self.selects_best_epoch or self.members):
            why = "with phases" if self.dataset.stopping else "without validation rows"
            warnings.append(f"early_stopping does nothing {why}")
        return warnings

    def _model_warnings(self, members: Sequence[TrainingStep]) -> list[str]:
        warnings = [*model_warnings(self.training, members), *self.warm_start.warnings]
        layers = dict.fromkeys(each.layer or "loss" for each in self.training.all_gather_origins)
        if layers and not self.config.spec.train.sparse_embeddings:  # these always exchange rows
            warnings.append(
                f"the model mixes the rows of {listed(layers, most=5)} across the batch, so every "
                "rank needs them all, and more ranks may not help"
            )
        return warnings

    def memory(self) -> dict[str, int]:
        """Return the bytes that training needs on the CPU, for data, state and one step."""
        splits = [self.dataset.train, *self.held_out.values()]
        arrays = {id(x.values): x.values for split in splits for x in fields_of(split).values()}
        target, steps = cpu_target(threads := usable_cores()), self.training_steps
        plans = [make_plan(each.training.program, target) for each in self.parts.values()]
        return {
            "data": sum(array.nbytes for array in arrays.values()),
            "state": sum(each.state_bytes for each in steps) + self.frozen.nbytes,
            "step": self.folds * sum(plan.bytes_for(threads) for plan in plans),
        }


def with_folders_resolved(config: Config) -> tuple[Config, list[str]]:
    """Return the config with the splits that its folder of images holds, and what was decided."""
    if not _needs_target(config):
        return config, []
    data, decisions = resolve_folders(config.spec.data)
    return config.with_data(data), decisions


def _with_window_settled(config: Config, source: WarmStartSource | None) -> Config:
    """A formula compares standardised values, and earlier weights need the windows they had."""
    data, saved = config.spec.data, source and source.checkpoint
    if not (window := data.window):
        return config
    settled: dict[str, object] = {}
    if any(isinstance(loss, Formula) for loss in config.architecture.losses):
        settled["plain"] = True
    if saved and (earlier := saved.preprocessor.window):
        own = {"length": earlier.length, "plain": True}
        if earlier.clock:
            own = {"length": earlier.length, "season": earlier.season or 1}
        settled |= {key: x for key, x in own.items() if key not in window.model_fields_set}
    if not settled:
        return config
    return config.with_data(data.model_copy(update={"window": window.model_copy(update=settled)}))


def _needs_target(config: Config) -> bool:
    return not all(isinstance(loss, Formula) for loss in config.architecture.losses)


def _shape_to_keep(config: Config, preprocessor: Preprocessor) -> tuple[int, ...] | None:
    """Return the source's shape, if its channels were moved but the model does that itself."""
    fitted, first = preprocessor.inputs.get(MAIN_INPUT), config.architecture.model[0]
    if isinstance(fitted, TensorInput) and fitted.channels_first and first.kind == "permute_dims":
        return fitted.source_shape
    return None
