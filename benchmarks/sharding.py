"""Step time of each way to shard training, against DDP and FSDP, over links of any rate."""

import json
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import click

from benchmarks import machine, network
from benchmarks.contenders import NETCLI, PYTORCH
from benchmarks.measures import Row, logged
from benchmarks.processes import KEEP_FREED_MEMORY, Launcher, on_ranks
from benchmarks.rounds import Samples, interleave, ratio
from benchmarks.suites import WORKLOADS
from benchmarks.tables import figure, table, times, with_spread
from benchmarks.workloads import Workload

SHARED = "shared"
# The options for each column. netcli's modes have the names that `netcli bench` gives as `chosen`.
MODES = {
    "optimizer": ["--no-pipeline"],
    "weights": ["--no-pipeline", "--shard", "weights"],
    "pipeline": ["--pipeline"],
}
PEERS = {"DDP": [], "FSDP": ["--fsdp"]}


@dataclass(frozen=True)
class Case:
    workload: Workload
    ranks: int
    link: str

    @property
    def batch_size(self) -> int:
        """The workload's batch, rounded up so that every rank has equally many rows."""
        return self.ranks * math.ceil(self.workload.batch_size / self.ranks)

    @property
    def labels(self) -> dict[str, Any]:
        model = self.workload.name
        return {"model": model, "batch": self.batch_size, "ranks": self.ranks, "link": self.link}

    def command(self, heading: str, scratch: str) -> list[str]:
        if heading in MODES:
            batch = ["--set", f"train.batch_size={self.batch_size}"]
            return [*NETCLI.bench(self.workload), *batch, *MODES[heading]]
        options = ["--batch-size", str(self.batch_size), "--rendezvous", f"{scratch}/rendezvous"]
        return [*PYTORCH.bench(self.workload), *options, *PEERS[heading]]

    @contextmanager
    def connected(self) -> Iterator[Callable[[list[str]], list[str]]]:
        """Yield a function that wraps a command to run on the ranks, over the link."""
        if self.link == SHARED:
            yield partial(on_ranks, self.ranks)
        else:
            with network.hosts(self.ranks, self.link) as hosts:
                yield hosts.on_ranks


def compare(case: Case, headings: Sequence[str], rounds: int) -> Row:
    outputs: dict[str, dict[str, Any]] = {}
    setups: dict[str, str] = {}  # each peer's fastest set-up in round one, reused after that

    def measure(heading: str) -> float:
        setup = ["--setup", setups[heading]] if heading in setups else []
        with TemporaryDirectory() as scratch, case.connected() as wrap:
            command = wrap([*case.command(heading, scratch), *setup])
            result = outputs[heading] = Launcher(threads=1).read_json(command, KEEP_FREED_MEMORY)
        parameters = {name: output["parameters"] for name, output in outputs.items()}
        if len(set(parameters.values())) > 1:
            name = case.workload.name
            raise click.ClickException(f"{name}: parameter counts differ: {parameters}")
        label = f"{case.ranks} ranks, {case.link}, {heading}"
        if heading in PEERS:
            for failed in result["failed_setups"]:
                click.echo(f"{case.workload.name}: {label} ({failed}) failed", err=True)
            setups[heading] = result["setup"]
            label += f" ({result['setup']})"
        return logged(case.workload, label, result["step_ms"], "ms")

    results = interleave(headings, measure, rounds)
    fastest, fastest_peer = _fastest(results, MODES), _fastest(results, PEERS)
    chosen = next((x["chosen"] for x in outputs.values() if "chosen" in x), "")
    details = case.labels | {
        "estimated_ms": {mode: outputs.get(mode, {}).get("estimated_ms") for mode in MODES},
        "chosen": chosen,
        "fastest": fastest,
        "setups": setups,
    }
    speed_up = ratio(results.get(fastest_peer), results.get(fastest))
    return Row(case.workload.name, results, speed_up, details)


def _fastest(results: Mapping[str, Samples | None], among: Mapping[str, object]) -> str:
    medians = {heading: samples.median for heading in among if (samples := results.get(heading))}
    return min(medians, key=medians.__getitem__, default="")


def as_markdown(rows: Sequence[tuple[Case, Row]]) -> str:
    steps, estimates = [], []
    for case, row in rows:
        labels = {name: str(value) for name, value in case.labels.items()}
        figures = {heading: with_spread(samples) for heading, samples in row.samples.items()}
        steps.append(labels | figures | {"fastest mode against fastest peer": times(row.ratio)})
        estimates.append(labels | _estimates(row))
    return (
        f"## Milliseconds for one step on ranks of one thread\n\n{table(steps)}\n\n"
        f"## The cost model: estimated / measured milliseconds\n\n{table(estimates)}"
    )


def _estimates(row: Row) -> dict[str, str]:
    cells = {}
    for mode, estimate in row.details["estimated_ms"].items():
        measured = figure(samples.median) if (samples := row.samples[mode]) else "failed"
        cells[mode] = f"{figure(estimate) if estimate else 'none'} / {measured}"
    chosen, fastest = row.details["chosen"], row.details["fastest"]
    loss = ratio(row.samples.get(chosen), row.samples.get(fastest))
    return cells | {"chosen": chosen, "fastest": fastest, "time of chosen / fastest": times(loss)}


def _check_link(link: str) -> str:
    if link != SHARED:
        network.bits_per_second(link)
        network.require_support()
    return link


@click.command(context_settings={"show_default": True}, epilog=f"Models: {', '.join(WORKLOADS)}.")
@click.argument("models", nargs=-1, type=click.Choice(list(WORKLOADS)), metavar="[MODEL]...")
@click.option(
    "--ranks",
    type=click.IntRange(2, network.MAX_HOSTS),
    multiple=True,
    default=[2],
    help="A number of ranks. Repeatable.",
)
@click.option(
    "--link",
    "links",
    type=_check_link,
    metavar="LINK",
    multiple=True,
    default=[SHARED],
    help="`shared` memory, or a rate such as 200mbit or 1gbit, which needs root. Repeatable.",
)
@click.option(
    "--peers",
    type=click.Choice([*PEERS, "none"]),
    multiple=True,
    default=list(PEERS),
    help="A peer to run. Repeatable.",
)
@click.option(
    "--rounds", type=click.IntRange(min=1), default=3, help="Turns that each contender takes."
)
@click.option(
    "--json",
    "json_path",
    type=click.Path(dir_okay=False, writable=True, path_type=Path),
    help="Save every figure to this file.",
)
def main(
    models: tuple[str, ...],
    ranks: tuple[int, ...],
    links: tuple[str, ...],
    peers: tuple[str, ...],
    rounds: int,
    json_path: Path | None,
) -> None:
    """Time netcli's sharded optimizer, sharded weights and pipeline beside DDP and FSDP.

    With no model named, deep_mlp and gpt are measured.
    """
    if json_path and not json_path.parent.is_dir():
        raise click.BadParameter(f"there is no folder {json_path.parent}", param_hint="--json")
    headings = [*MODES, *(peer for peer in PEERS if peer in peers)]
    if PEERS.keys() & peers and not machine.version(PYTORCH.package):
        hint = "run `pip install -e '.[peers]'`, or pass `--peers none`"
        raise click.ClickException(f"torch is not installed; {hint}")
    description = machine.describe(machine.available_cores(), avx2=False)
    click.echo(description)
    click.echo(f"Rounds: {rounds}. Figures are medians, with the spread over rounds in brackets.")
    if max(ranks) > machine.available_cores():
        click.echo("There are more ranks than cores, so ranks also wait for a core.")
    rows: list[tuple[Case, Row]] = []
    for name, count, link in product(models or ["deep_mlp", "gpt"], ranks, links):
        case = Case(WORKLOADS[name], count, link)
        rows.append((case, compare(case, headings, rounds)))
        if json_path:  # after each case, so that an interrupted run keeps what it has
            saved = {"machine": description, "cases": [row.as_json() for _, row in rows]}
            json_path.write_text(json.dumps(saved, indent=2) + "\n")
    click.echo("\n" + as_markdown(rows))


if __name__ == "__main__":
    main()
