"""The descriptions of models and scores that several commands print."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from netcli.cli.printing import figure, table
from netcli.errors import counted

if TYPE_CHECKING:
    from netcli.training.monitoring import Metrics
    from netcli.training.project import Project
    from netcli.training.scoring import Score
    from netcli.training.trainer import Trainer

MOST_NAMED = 8  # layers in the one-line description of a model
MOST_CONFUSED = 30  # classes in a printed confusion matrix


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


def score_report(title: str, scores: dict[str, Score]) -> str:
    """A table for the whole model, and one for each of several targets."""
    first = next(iter(scores.values()))
    parts = [title + (f" The baseline predicts {first.guess}." if first.guess else "")]
    parts[0] += "\n" + _score_table("", {n: (x.metrics, x.baseline) for n, x in scores.items()})
    for target in (name for name, value in first.metrics.items() if isinstance(value, dict)):
        pairs = {split: (x.metrics[target], x.baseline[target]) for split, x in scores.items()}
        parts.append(_score_table(target, pairs))
    for split, score in scores.items():
        parts += (_confusion_table(f"{split} {name}".strip(), *x) for name, *x in score.confusions)
    return "\n\n".join(parts)


def _score_table(title: str, scores: dict[str, tuple[Metrics, Metrics]]) -> str:
    """Each metric beside its baseline, if it has one, with the loss last."""
    metrics, baseline = next(iter(scores.values()))
    names = sorted((n for n in metrics if isinstance(metrics[n], float)), key="loss".__eq__)
    sides = {n: 1 if n.endswith("loss") and math.isnan(baseline[n]) else 2 for n in names}
    rows = [[title, *(word for name in names for word in (name, "baseline")[: sides[name]])]]
    for split, pair in scores.items():
        rows.append([split, *(figure(side[n]) for n in names for side in pair[: sides[n]])])
    return table(rows)


def _confusion_table(title: str, classes: Sequence[str], counts: list[Any]) -> str:
    from netcli.datasets.column import quoted

    if isinstance(counts[0][0], list):  # a two by two for each label
        rows = [
            [name, *map(str, [*no, *yes])] for name, (no, yes) in zip(classes, counts, strict=True)
        ]
        return table([[title, "true no", "false yes", "false no", "true yes"], *rows])
    if len(classes) > MOST_CONFUSED:
        return f"{title}: --json gives the confusion matrix of {len(classes):,} classes."
    names = [quoted(name, most=20)[1:-1] for name in classes]
    rows = [
        [name, *(f"{count:,}" for count in row)] for name, row in zip(names, counts, strict=True)
    ]
    return f"{title}: true classes down, predicted across\n" + table([["", *names], *rows])
