"""The arguments and options that commands share."""

import functools
import math
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click
from click.shell_completion import CompletionItem

from netcli.cli.plugins import load_plugins
from netcli.system.parallelism import Parallelism

Command = TypeVar("Command", bound=Callable[..., Any])

as_json = click.option(
    "--json", "as_json", is_flag=True, help="Print the result as one JSON object."
)

MAX_ELEMENTS = 10_000_000  # in a --shape
MIN_RANK_TIMEOUT = 2.0  # in seconds
PLUGIN_FILES = "netcli.plugin_files"  # the key for the plugin paths in `Context.meta`


def _use_plugins(context: click.Context, _: click.Parameter, files: tuple[Path, ...]) -> None:
    if not context.resilient_parsing:  # never run plugins during shell completion
        load_plugins(files)
    context.meta[PLUGIN_FILES] = files


plugins = click.option(
    "--plugin",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    multiple=True,
    expose_value=False,
    callback=_use_plugins,
    help="A Python file that adds ops, layers, column types or metrics. Repeatable.",
)


def complete_paths(_: click.Context, __: click.Parameter, prefix: str) -> list[CompletionItem]:
    """Complete file paths, for an argument that is often a path but need not be."""
    return [CompletionItem(prefix, type="file")]


class _Shape(click.ParamType):  # type: ignore[type-arg]  # not generic in older click
    name = "N,N..."

    def convert(self, value: Any, param: Any, ctx: Any) -> tuple[int, ...]:
        if not re.fullmatch(r"([0-9]{1,9}([,x] ?[0-9]{1,9})*)?", value):
            self.fail(f"`{value}` is not a shape such as 28,28,3")
        shape = tuple(map(int, re.findall(r"[0-9]+", value)))
        if math.prod(max(length, 1) for length in shape) > MAX_ELEMENTS:
            self.fail(f"`{value}` has more than {MAX_ELEMENTS:,} elements")
        return shape


SHAPE = _Shape()


def _require_finite(_: click.Context, __: click.Parameter, value: float | None) -> float | None:
    """Reject infinity and NaN. NaN passes click's range checks."""
    if value is not None and not math.isfinite(value):
        raise click.BadParameter(f"{value} is not a finite number")
    return value


def number(name: str, limits: click.FloatRange, **keywords: Any) -> Callable[[Command], Command]:
    """Return an option for a finite float within `limits`."""
    return click.option(name, type=limits, callback=_require_finite, show_default=True, **keywords)


threshold = number(
    "--threshold",
    click.FloatRange(0, 1),
    help="The minimum probability for predicting the positive class, or a label.",
)

costs = click.option(
    "--costs",
    metavar="FP,FN",
    help="The cost of a false positive and of a false negative. Decides for the least cost.",
)

interval = number(
    "--interval",
    click.FloatRange(0, 1, min_open=True, max_open=True),
    help="How often an interval, or a set of classes, should hold the truth, such as 0.9.",
)

overrides = click.option(
    "--set",
    "overrides",
    multiple=True,
    metavar="KEY=VALUE",
    help="Change the config, as in train.epochs=3 or model.0.dense.units=64. Repeatable.",
)


def config_argument(command: Command) -> Command:
    """Add the CONFIG argument and the `--set` option."""
    return click.argument("config", type=click.Path(path_type=Path))(overrides(command))


def device_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Add `--threads`, `--device`, `--bf16` and `--tf32`.

    The command receives `threads`, and a `device` string in the form that `load_backend` takes.
    """

    @functools.wraps(command)
    def with_precision(device: str, bf16: bool, tf32: bool, **others: Any) -> Any:
        if tf32 and device != "cuda":
            raise click.UsageError("--tf32 is for --device cuda")
        if bf16 and device != "cpu":
            raise click.UsageError("--bf16 is for --device cpu")
        return command(device=device + ":bf16" * bf16 + ":tf32" * tf32, **others)

    decorated = click.option(
        "--tf32",
        is_flag=True,
        help="On a GPU, let large float32 products round their inputs to 10 bits, for speed.",
    )(with_precision)
    decorated = click.option(
        "--bf16",
        is_flag=True,
        help="On a CPU with AVX-512 BF16, let large products round their inputs to 8 bits.",
    )(decorated)
    decorated = click.option(
        "--device",
        type=click.Choice(["cpu", "cuda", "reference"]),
        default="cpu",
        help="The CPU (the default), an NVIDIA GPU, or the slow NumPy interpreter.",
    )(decorated)
    return click.option(
        "--threads",
        type=click.IntRange(min=1),
        metavar="N",
        help="The most threads to use. By default, one for each available core.",
    )(decorated)


def rank_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Add `--shard`, `--pipeline` and `--rank-timeout`, which have no effect on one process.

    The command receives `rank_timeout`, and the others as `parallelism`.
    """

    @functools.wraps(command)
    def with_parallelism(shard: str, pipeline: bool | None, **others: Any) -> Any:
        return command(parallelism=Parallelism(shard == "weights", pipeline), **others)

    decorated = number(
        "--rank-timeout",
        click.FloatRange(min=MIN_RANK_TIMEOUT),
        default=300.0,
        metavar="SECONDS",
        help="Under MPI, end the job once a rank has been silent for this long.",
    )(with_parallelism)
    decorated = click.option(
        "--pipeline/--no-pipeline",
        default=None,
        help="Under MPI, give each rank some of the layers. By default, if that is faster over "
        "the network.",
    )(decorated)
    return click.option(
        "--shard",
        type=click.Choice(["optimizer", "weights"]),
        default="optimizer",
        help="What MPI ranks divide besides the data: the optimizer's state (the default), or "
        "also the weights.",
    )(decorated)
