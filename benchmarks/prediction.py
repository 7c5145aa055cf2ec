"""`Model.predict` on an array, beside ONNX Runtime on the same model's export."""

import subprocess
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import click
import numpy as np

from benchmarks.measures import Plan, Report, Row, logged
from benchmarks.rounds import interleave, ratio
from benchmarks.suites import WORKLOADS
from benchmarks.workloads import Workload

NETCLI, ONNX_RUNTIME = "netcli", "ONNX Runtime"
ROWS = (1, 256)
SECONDS = 0.6  # for each set-up


def reports(plan: Plan) -> Iterator[Report]:
    with TemporaryDirectory() as folder:
        runs = {x: _export(x, Path(folder), plan) for x in plan.workloads if not x.vocabulary}
        for rows in ROWS if runs else ():
            found = [_compare(workload, run, rows, plan) for workload, run in runs.items()]
            title = f"Microseconds to predict {rows} row{'s' * (rows > 1)}"
            yield Report(f"prediction_{rows}", title, "times as fast", found)


def _export(workload: Workload, folder: Path, plan: Plan) -> Path:
    command, run = [sys.executable, "-m", "netcli"], folder / workload.name
    options = ["--set", "train.steps=2", "--out", str(run), "--json"]
    plan.launcher.read_json([*command, "train", str(workload.config), *options], {})
    subprocess.run([*command, "export", run, "-o", f"{run}.onnx"], check=True, capture_output=True)
    return run


def _compare(workload: Workload, run: Path, rows: int, plan: Plan) -> Row:
    def measure(name: str) -> float:
        path = str(run) if name == NETCLI else f"{run}.onnx"
        command = [sys.executable, "-m", __name__, workload.name, path, str(rows)]
        return logged(workload, f"{name} on {rows}", plan.launcher.read_json(command, {}), "µs")

    results = interleave([NETCLI, ONNX_RUNTIME], measure, plan.rounds)
    return Row(workload.name, results, ratio(results[ONNX_RUNTIME], results[NETCLI]))


@click.command()
@click.argument("model")
@click.argument("path")
@click.argument("rows", type=int)
@click.option("--threads", type=int)
def main(model: str, path: str, rows: int, threads: int) -> None:
    """Print the microseconds of a call. ONNX Runtime gets the better of one thread and all."""
    import onnxruntime

    import netcli
    from netcli.inference.timing import median_seconds

    x = np.random.default_rng(0).standard_normal((rows, *WORKLOADS[model].shape), np.float32)

    def by_onnx_runtime(count: int) -> float:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = count
        session = onnxruntime.InferenceSession(path, options)
        return median_seconds(partial(session.run, None, {"x": x}), SECONDS)

    if path.endswith(".onnx"):
        seconds = min(map(by_onnx_runtime, {1, threads}))
    else:
        seconds = median_seconds(partial(netcli.load(path).predict, x, threads=threads), SECONDS)
    click.echo(1e6 * seconds)


if __name__ == "__main__":
    main()
