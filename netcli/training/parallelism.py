"""Choosing how the ranks divide a model: by the rows of a batch, or into stages."""

import time
from dataclasses import astuple, replace

import numpy as np

from netcli.backends import Backend
from netcli.compiler.sharding import Partition, Pipeline
from netcli.compiler.sharding.step_time import Speeds
from netcli.errors import input_error
from netcli.model import TrainingStep
from netcli.model.partitions import data_parallel, pipeline
from netcli.system.parallelism import Parallelism
from netcli.system.ranks import Ranks
from netcli.training.peaks import measure_memory, measure_operations
from netcli.training.project import Project

MIN_PIPELINE_GAIN = 1.2  # about the error of the cost model
MAX_STAGE_EXCESS = 1.5  # of the largest stage's state, over what a rank would otherwise hold
PROBE_SECONDS, MAX_PROBE_BYTES = 0.05, 2**24
COPIES_PER_BYTE = 8  # passes over memory that take as long as a byte's way through TCP


def partitioned(project: Project, backend: Backend, wanted: Parallelism) -> Project:
    """Return the project with the partition that its ranks train it under."""
    training, ranks = project.training, project.model.ranks
    if ranks.count == 1:
        return project
    if project.members:
        if wanted.shards_weights or wanted.uses_pipeline:
            raise input_error(
                "the weights of an ensemble cannot be divided among ranks",
                project.config.document.key_place("ensemble"),
                help="leave out --shard weights and --pipeline, or train a single network",
            )
        return project
    chosen = data_parallel(ranks, training.states, wanted.shards_weights)
    if wanted.uses_pipeline:
        chosen = _required_pipeline(project)
    elif wanted.uses_pipeline is None and not ranks.shares_memory and chosen.bounds:
        chosen = fastest_partition(training, chosen, measure_speeds(backend, ranks))
    return replace(project, training=replace(training, partition=chosen))


def fastest_partition(training: TrainingStep, sharded: Partition, speeds: Speeds) -> Partition:
    """Return a pipeline if it is clearly faster than `sharded`, and needs little more memory."""
    if not (staged := _pipeline_for(training)):
        return sharded
    held, otherwise = (each.max_local_bytes(training.states) for each in (staged, sharded))
    own, other = (estimate_seconds(training, each, speeds) for each in (staged, sharded))
    is_better = MIN_PIPELINE_GAIN * own <= other and held <= MAX_STAGE_EXCESS * otherwise
    return staged if sharded.ranks.run_and_broadcast(lambda: is_better) else sharded


def estimate_seconds(training: TrainingStep, partition: Partition, speeds: Speeds) -> float:
    return partition.step_seconds(training.unsharded, training.batching.batch_size, speeds)


def _pipeline_for(training: TrainingStep) -> Pipeline | None:
    """Accumulation and phases put the whole model in a loop, or run it several times."""
    batching, ranks = training.batching, training.partition.ranks
    if batching.accumulate > 1 or batching.updates_per_step > 1:
        return None
    return pipeline(ranks, training.states, training.unsharded, batching.batch_size)


def _required_pipeline(project: Project) -> Pipeline:
    if found := _pipeline_for(project.training):
        return found
    settings, document = project.config.spec.train, project.config.document
    for key in ["accumulate"] * (settings.accumulate > 1) + ["phases"] * bool(settings.phases):
        place, hint = document.key_place("train", key), "use --shard weights instead"
        raise input_error(f"--pipeline does not work with `{key}`", place, help=hint)
    raise input_error(
        f"--pipeline needs a layer with weights for each of the {project.model.ranks.count} ranks",
        document.key_place("model"),
        help="start fewer ranks, or use --shard weights instead",
    )


def measure_speeds(backend: Backend, ranks: Ranks) -> Speeds:
    """Measure the cores and the link, on all ranks at once. Every rank gets the same figures."""
    size, latency = 2**16, _exchange_seconds(ranks, 1, trials=9)
    while (seconds := _exchange_seconds(ranks, size, 3)) < PROBE_SECONDS and size < MAX_PROBE_BYTES:
        size *= 4
    bandwidth = size * (1 - 1 / ranks.count) / seconds
    operations, memory = measure_operations(backend), measure_memory(backend, 2**24)
    copy_rate = bandwidth if ranks.shares_memory else memory / COPIES_PER_BYTE
    own = Speeds(operations, memory, bandwidth, latency, copy_rate)
    return Speeds(*np.median(ranks.all_gather(astuple(own)), axis=0).tolist())


def _exchange_seconds(ranks: Ranks, nbytes: int, trials: int) -> float:
    """Return the median time of an all-gather whose result has about so many bytes."""
    own, seconds = np.zeros(max(1, nbytes // ranks.count), np.uint8), []
    whole = np.tile(own, ranks.count)
    for _ in range(trials):
        start = time.perf_counter()
        ranks.all_gather_into(own, whole, ranks.shard_bounds(whole.size))
        seconds.append(ranks.all_reduce_max(time.perf_counter() - start))
    return float(np.median(seconds))
