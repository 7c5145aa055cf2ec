"""The descriptions of models and scores that several commands print."""

from __future__ import annotations

from typing import TYPE_CHECKING

from netcli.cli.printing import figure, table
from netcli.errors import counted

if TYPE_CHECKING:
    from netcli.datasets import Encoding
    from netcli.training.project import Project
    from netcli.training.scoring import Score
    from netcli.training.trainer import Trainer

MOST_NAMED = 8  # layers in the one-line description of a model


def model_summary(project: Project) -> str:
    """`dense 32, head 3: 611 parameters`."""
    layers = project.training.layers
    names = [
        f"{each.kind} {each.shape[-1]}" if each.parameters and each.shape else each.kind
        for each in layers
    ]
    listing = ", ".join(names) if len(names) <= MOST_NAMED else counted(len(names), "layer")
    return f"{listing}: {counted(project.training.parameters, 'parameter')}"


def compiled_summary(trainer: Trainer) -> str:
    threads = counted(trainer.step.threads, "thread")
    compiled = f"compiled in {trainer.compile_seconds:.1f} s for {threads}"
    return f"{model_summary(trainer.project)}, {compiled}"


def baseline_summary(encoding: Encoding) -> str:
    guess = "class frequencies" if encoding.target.kind == "classes" else "mean"
    return f"The baseline predicts the training rows' {guess}."


def score_table(scores: dict[str, Score]) -> str:
    """Each metric beside its baseline, with the loss last."""
    names = sorted(next(iter(scores.values())).metrics, key=lambda name: name == "loss")
    rows = [["", *(word for name in names for word in (name, "baseline"))]]
    for split, score in scores.items():
        pairs = ((score.metrics[name], score.baseline[name]) for name in names)
        rows.append([split, *(figure(value) for pair in pairs for value in pair)])
    return table(rows)
