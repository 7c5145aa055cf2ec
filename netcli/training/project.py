"""A config with its data read and its model built: everything short of compiling."""

import functools
from dataclasses import dataclass

from netcli.backends import variables_of
from netcli.backends.cpu.products import TARGET
from netcli.compiler import make_plan
from netcli.datasets import Dataset, Split, load_dataset
from netcli.errors import input_error, listed
from netcli.model import Model, Training, output_warnings
from netcli.spec import Config
from netcli.training.metrics import metric_names


@dataclass(frozen=True)
class Project:
    config: Config
    dataset: Dataset
    model: Model
    training: Training

    @staticmethod
    def load(config: Config) -> "Project":
        locate = functools.partial(config.document.place, "data")
        dataset = load_dataset(config.spec.data, config.spec.seed, locate)
        _check_monitor(config, dataset)
        model = Model(config, dataset.encoding)
        return Project(config, dataset, model, model.training(dataset.train))

    @property
    def held_out(self) -> dict[str, Split]:
        splits = {"validation": self.dataset.validation, "test": self.dataset.test}
        return {name: split for name, split in splits.items() if split}

    @property
    def warnings(self) -> list[str]:
        target, last = self.dataset.encoding.target, self.training.layers[-1]
        warnings = self.dataset.warnings + output_warnings(target, last)
        if self.config.spec.train.early_stopping and not self.dataset.validation:
            warnings.append("early_stopping does nothing without validation rows")
        return warnings

    def memory(self) -> dict[str, int]:
        """Bytes that training needs on the processor."""
        state = [
            node
            for node in variables_of(self.training.program)
            if not node.attributes["name"].startswith("data/")
        ]
        splits = [self.dataset.train, *self.held_out.values()]
        return {
            "data": sum(split.inputs.nbytes + split.targets.nbytes for split in splits),
            "state": sum(node.nbytes for node in state),
            "step": make_plan(self.training.program, TARGET).arena.size,
        }


def _check_monitor(config: Config, dataset: Dataset) -> None:
    monitor, target = config.spec.train.monitor, dataset.encoding.target
    if monitor not in (names := metric_names(target)):
        raise input_error(
            f"there is no {monitor} to monitor for the target {target.name}",
            config.document.place("train", "monitor"),
            help=f"choose {listed(names, 'or')}",
        )
