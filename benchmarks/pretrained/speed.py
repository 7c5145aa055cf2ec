"""One epoch of fine-tuning MiniLM, beside `transformers`."""

import re
import shutil
import sys
import time
from collections import defaultdict
from pathlib import Path

from benchmarks.processes import Launcher
from benchmarks.rounds import Samples, interleave
from benchmarks.tables import with_spread
from netcli.autoconfig.backbones import ENGLISH_MODEL

CONFIG = """\
data: {{train: {table}, target: -1, validation: 0}}
model: [pretrained: {name}, layer_norm, head]
train:
  epochs: 1
  batch_size: 32
  optimizer: {{adamw: 0.0001}}
  clip_norm: 1
  sparse_embeddings: {is_sparse}
"""
_EPOCH = re.compile(r"1/1 .* ([\d.]+) s$", re.MULTILINE)


def compare_epochs(table: Path, scratch: Path, threads: int, rounds: int) -> list[dict[str, str]]:
    """Return each contender's seconds for the epoch and for its whole process, and its memory."""
    launcher = Launcher(threads, {"NETCLI_CACHE_DIR": str(scratch / "cache")})
    run = scratch / "run"
    commands = {"transformers": ["benchmarks.pretrained.peer", ENGLISH_MODEL, str(table)]}
    for label, is_sparse in (("netcli", "true"), ("netcli, dense updates", "false")):
        config = scratch / f"{is_sparse}.yaml"
        config.write_text(
            CONFIG.format(table=table.as_posix(), name=ENGLISH_MODEL, is_sparse=is_sparse)
        )
        commands[label] = ["netcli", "train", str(config), "--out", str(run)]
    others: dict[tuple[str, str], list[float]] = defaultdict(list)

    def epoch_seconds(label: str) -> float:
        shutil.rmtree(run, ignore_errors=True)
        start = time.perf_counter()
        megabytes, log = launcher.peak_megabytes_and_log([sys.executable, "-m", *commands[label]])
        others[label, "whole process, s"].append(time.perf_counter() - start)
        others[label, "peak MB"].append(megabytes)
        (seconds,) = _EPOCH.findall(log)
        return float(seconds)

    for label in [*commands][1:]:  # which fills the cache of kernels
        launcher.peak_megabytes(
            [sys.executable, "-m", "netcli", "bench", commands[label][2], "--json"]
        )
    return [
        {"": label, "epoch, s": with_spread(samples)}
        | {column: with_spread(Samples(x)) for (own, column), x in others.items() if own == label}
        for label, samples in interleave([*commands], epoch_seconds, rounds).items()
    ]
