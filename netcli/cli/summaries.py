"""Summaries of models and runs that several commands print."""

from __future__ import annotations

from importlib.util import find_spec
from typing import TYPE_CHECKING

from netcli.errors import counted, shell_quote, size

if TYPE_CHECKING:
    from netcli.checkpoints.run_folder import RunFolder
    from netcli.training.launch import AnyLoop
    from netcli.training.project import Project
    from netcli.training.trainer import Trainer

MAX_LISTED = 8  # layers in the one-line description of a model


def model_summary(project: Project) -> str:
    """Return a one-line summary such as `dense 32, head 3: 611 parameters`."""
    if ensemble := project.config.spec.ensemble:
        folds = f", each on {project.folds} folds" * (project.folds > 1)
        refit = ", then refitted on every row" * bool(ensemble.refit)
        return f"an ensemble of {counted(len(project.members), 'member')}{folds}{refit}"
    layers = project.training.layers
    names = [
        f"{each.kind} {each.shape[-1]}" if each.parameters and each.shape else each.kind
        for each in layers
    ]
    description = ", ".join(names) if len(names) <= MAX_LISTED else counted(len(names), "layer")
    training, networks = project.training, project.training.forward.pretrained.values()
    fixed = {x for each in networks if each.modules.adapters for x in each.modules.weights}
    fixed |= training.forward.frozen_states
    learned = sum(weight.size for weight in training.variables.parameters if weight not in fixed)
    frozen = f", and {sum(x.size for x in fixed):,} frozen" if fixed else ""
    return f"{description}: {counted(learned, 'parameter')}{frozen}"


def member_lines(project: Project) -> list[tuple[str, str]]:
    """Return a labelled line for each member of an ensemble."""
    return [("member", f"{name}: {model_summary(x)}") for name, x in project.members.items()]


def loop_summary(loop: AnyLoop) -> list[tuple[str, str]]:
    """Return labelled lines about the model that `loop` has compiled."""
    from netcli.training.loop import Loop

    if isinstance(loop, Loop):
        return [("model", compiled_summary(loop.trainer)), *partition_lines(loop.project)]
    compiled = f"compiled in {loop.compile_seconds:.1f} s"
    compiled += f" for {loop.workers} networks at a time" * (loop.workers > 1)
    return [("model", f"{model_summary(loop.project)}, {compiled}"), *member_lines(loop.project)]


def partition_lines(project: Project) -> list[tuple[str, str]]:
    """Return a labelled line about what each rank holds, unless each holds everything."""
    from netcli.compiler.sharding import Pipeline

    partition, states = project.training.partition, project.training.states
    if not partition.bounds:
        return []
    held = partition.max_local_bytes(states)
    text = f"each holds up to {size(held)} of the {size(sum(x.nbytes for x in states))} of weights "
    text += "and optimizer state"
    if isinstance(partition, Pipeline):
        batches = counted(partition.micro_batches, "micro-batch", "micro-batches")
        text += f", as a pipeline stage with {batches}; --no-pipeline turns that off"
    elif partition.name == "optimizer":
        text += "; --shard weights divides the weights too"
    return [("ranks", text)]


def compiled_summary(trainer: Trainer) -> str:
    threads = trainer.step.threads
    hardware = counted(threads, "thread") if threads else "the GPU"
    if (ranks := trainer.ranks.count) > 1:
        hardware = f"{ranks} ranks of {hardware}"
    compiled = f"compiled in {trainer.compile_seconds:.1f} s for {hardware}"
    return f"{model_summary(trainer.project)}, {compiled}"


def resumed_summary(loop: AnyLoop) -> str:
    from netcli.training.loop import Loop

    path, steps, is_single = loop.folder.path, loop.steps_done, isinstance(loop, Loop)
    if loop.is_finished:
        hint = f"; raise `train.{loop.limit}` to extend it" if isinstance(loop, Loop) else ""
        return f"{path} has finished{hint}"
    if not steps:
        return f"{path} has no checkpoint, so this starts from the beginning"
    rest = f" of {loop.steps:,}, in epoch {loop.epochs_done + 1}" * is_single
    return f"{path}, from step {steps:,}{rest}"


def next_steps(saved: str, folder: RunFolder, project: Project | None = None) -> str:
    """Return the message `saved`, followed by commands to try on the run.

    `project` is None for a folder of folds, which has no single project or checkpoint.
    """
    run = shell_quote(folder.path)
    commands = [f"netcli report {run}"]
    if project:
        config, uses = project.config, [f"eval {run} --data NEW_FILE"]
        if (
            project.dataset.preprocessor.text
            or config.architecture.generate
            or config.spec.train.phases
        ):
            text = project.dataset.preprocessor.text
            uses = [f"generate {run}" + " --prompt MESSAGE" * bool(text and text.is_chat), *uses]
        else:
            has_masks = project.dataset.preprocessor.has_masks
            files = "NEW_IMAGES -o predicted" if has_masks else "NEW_FILE -o predictions.csv"
            uses = [
                f"predict {run} {files}",
                *uses,
                f"export {run} -o model.{'onnx' if find_spec('onnx') else 'py'}",
            ]
        commands += [f"netcli {use}" for use in uses]
    if folder.tensorboard.is_dir() or any(folder.path.glob(f"*/{folder.tensorboard.name}/")):
        commands.append(f"tensorboard --logdir {run}")
    return "\n  ".join([f"{saved} Next:", *commands])
