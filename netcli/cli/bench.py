"""`netcli bench`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import click

from netcli.cli import options
from netcli.cli.console import labelled, note, print_json, table
from netcli.cli.hints import read_config
from netcli.cli.mpi import join_ranks
from netcli.cli.summaries import compiled_summary

if TYPE_CHECKING:
    from netcli.backends import Backend
    from netcli.system.parallelism import Parallelism
    from netcli.training.trainer import Trainer

MEASURED_SECONDS = 2.0
PREDICTED_ROWS = (1, 256)


@click.command(epilog="Example: netcli bench configs/fashion_cnn.yaml --threads 1")
@options.config_argument
@click.option("--predict", is_flag=True, help="Time the prediction of one row and of 256 instead.")
@options.device_options
@options.rank_options
@options.plugins
@options.as_json
def bench(
    config: Path,
    overrides: tuple[str, ...],
    predict: bool,
    threads: int | None,
    device: str,
    parallelism: Parallelism,
    rank_timeout: float,
    as_json: bool,
) -> None:
    """Time a training step, layer by layer.

    A step gathers its batch, runs forward and backward, and updates the weights. GFLOP/s counts
    only matrix products and convolutions, and GB/s counts the arrays that pass through memory or
    the caches. Each is compared with this machine's measured peak. Of an ensemble, it times
    the largest member.
    """
    from netcli.backends import load_backend
    from netcli.training.parallelism import partitioned
    from netcli.training.project import Project
    from netcli.training.trainer import Trainer

    with join_ranks(device, rank_timeout) as ranks:
        project = Project.load(read_config(config, overrides), ranks=ranks)
        backend = load_backend(device, threads or ranks.cores)
        if predict and (project.config.pretrained or project.dataset.preprocessor.text):
            raise click.UsageError("--predict does not time language models or `pretrained` layers")
        if predict:
            _measure_prediction(Trainer(project.largest_part, backend), backend, as_json)
        else:
            project = partitioned(project.largest_part, backend, parallelism)
            _measure(Trainer(project, backend), backend, as_json)


def _measure_prediction(trainer: Trainer, backend: Backend, as_json: bool) -> None:
    from netcli.checkpoints.trained import TrainedModel
    from netcli.inference.timing import median_seconds, prediction_call

    trained, split = TrainedModel.of(trainer.checkpoint(0)), trainer.project.dataset.train
    seconds = {
        rows: median_seconds(prediction_call(trained, backend, split, rows), MEASURED_SECONDS / 2)
        for rows in PREDICTED_ROWS
    }
    if as_json:
        print_json({"predict_ms": {str(rows): 1000 * x for rows, x in seconds.items()}})
        return
    lines = ([f"{rows:,}", f"{1000 * x:,.3f}", f"{rows / x:,.0f}"] for rows, x in seconds.items())
    click.echo(table([["rows", "ms", "rows a second"], *lines]))


def _estimates(trainer: Trainer, backend: Backend) -> dict[str, float | str]:
    """Under MPI, return the cost model's time for this step, and the partition that it prefers."""
    from netcli.compiler.sharding import Pipeline
    from netcli.model.partitions import data_parallel
    from netcli.training.parallelism import estimate_seconds, fastest_partition, measure_speeds

    if (ranks := trainer.ranks).count == 1:
        return {}
    training, speeds = trainer.project.training, measure_speeds(backend, ranks)
    sharded = training.partition
    if isinstance(sharded, Pipeline):
        sharded = data_parallel(ranks, training.states, shards_weights=False)
    return {
        "estimated_ms": 1000 * estimate_seconds(training, training.partition, speeds),
        "chosen": fastest_partition(training, sharded, speeds).name,
    }


def _measure(trainer: Trainer, backend: Backend, as_json: bool) -> None:
    from netcli.training.peaks import measure_peaks
    from netcli.training.timing import LayerCost, layer_costs, step_seconds

    note(labelled("model", compiled_summary(trainer)) + "\n")
    step = step_seconds(trainer, MEASURED_SECONDS)
    if as_json:
        print_json(
            {
                "step_ms": 1000 * step,
                "compile_s": trainer.compile_seconds,
                "parameters": trainer.project.training.parameters,
                "threads": trainer.step.threads,
                **_estimates(trainer, backend),
            }
        )
        return

    timings, peaks = layer_costs(trainer, step), measure_peaks(backend)

    def row(timing: LayerCost) -> list[str]:
        cells = [timing.layer, f"{1000 * timing.seconds:,.3f}", f"{timing.seconds / step:.0%}"]
        for amount, peak in zip((timing.operations, timing.bytes), peaks, strict=True):
            rate = amount / timing.seconds if timing.seconds else 0
            cells += [f"{rate / 1e9:,.1f}", f"{rate / peak:.0%}"] if rate else ["", ""]
        return cells

    heading = ["layer", "ms", "share", "GFLOP/s", "of peak", "GB/s", "of peak"]
    click.echo(table([heading, *map(row, [*timings, LayerCost.of("step", timings)])]))
    batch_size = trainer.batching.batch_size
    rows_in_step = batch_size * trainer.batching.accumulate * trainer.batching.updates_per_step
    click.echo(f"\n{rows_in_step / step:,.0f} rows a second, in batches of {batch_size:,}.")
    click.echo(
        f"This machine peaks at {peaks.operations / 1e9:,.0f} GFLOP/s, and its memory at "
        f"{peaks.bytes / 1e9:,.0f} GB/s. Data that stays in a cache can exceed that."
    )
