"""`netcli gradcheck`."""

from __future__ import annotations

import math
import re
import shlex
import sys
from collections import defaultdict
from typing import TYPE_CHECKING, Any

import click

from netcli.cli import options
from netcli.cli.printing import FAILED, note, print_json, table
from netcli.errors import InputError, Problem, counted, did_you_mean, input_error

if TYPE_CHECKING:
    from netcli.gradcheck import Case, Result, Settings

MOST_ELEMENTS = 10_000_000  # in a --shape


def _parse_shapes(_: click.Context, __: click.Parameter, texts: list[str]) -> list[tuple[int, ...]]:
    shapes = []
    for text in texts:
        if not re.fullmatch(r"([0-9]{1,9}([,x] ?[0-9]{1,9})*)?", text):
            raise click.BadParameter(f"`{text}` is not a shape such as 2,5,5,3")
        shapes.append(tuple(map(int, re.findall(r"[0-9]+", text))))
        if math.prod(max(length, 1) for length in shapes[-1]) > MOST_ELEMENTS:
            raise click.BadParameter(f"`{text}` has more than {MOST_ELEMENTS:,} elements")
    return shapes


def _positive(_: click.Context, __: click.Parameter, value: float) -> float:
    if not 0 < value < math.inf:
        raise click.BadParameter(f"{value} is not a finite number above 0")
    return value


@click.command(epilog="Example: netcli gradcheck conv2d --shape 2,9,9,3 --shape 3,3,3,5")
@click.argument("names", metavar="[OP]...", nargs=-1)
@click.option("--all", "every", is_flag=True, help="Check every differentiable op.")
@click.option(
    "--order", type=click.IntRange(1, 4), default=1, show_default=True, help="Of the derivative."
)
@click.option(
    "--shape",
    "shapes",
    multiple=True,
    callback=_parse_shapes,
    metavar="N,N...",
    help="The shape of an input, in place of the samples'. Give one for each input, in order.",
)
@click.option(
    "--step", default=1e-6, show_default=True, callback=_positive, help="Of the differences."
)
@click.option(
    "--tolerance",
    default=1e-6,
    show_default=True,
    callback=_positive,
    help="The largest error in float64: relative, or absolute below 1.",
)
@click.option(
    "--seed", type=click.IntRange(min=0), default=0, show_default=True, help="Of the inputs."
)
@options.computes
@options.plugins
@options.as_json
def gradcheck(
    names: tuple[str, ...],
    every: bool,
    order: int,
    shapes: list[tuple[int, ...]],
    step: float,
    tolerance: float,
    seed: int,
    threads: int | None,
    device: str,
    as_json: bool,
) -> None:
    """Check compiled gradients against finite differences.

    Each sample of each op is compiled twice. Its float64 gradient, under random cotangents, must
    match central differences, and its float32 values and gradient must match NumPy's.
    """
    from tqdm import tqdm

    from netcli.backends import load_backend
    from netcli.gradcheck import Settings, check_cases

    if every == bool(names):
        raise click.UsageError("name the ops to check, or give --all")
    cases, settings = _cases(names, shapes), Settings(step, tolerance, seed, order)
    note(f"Compiling and checking {counted(len(cases), 'sample')}, in float64 and float32.")
    checked = check_cases(cases, load_backend(device, threads), settings)
    by_op: dict[str, list[Result]] = defaultdict(list)
    for result in tqdm(checked, "checking", len(cases), leave=False, unit="sample", disable=None):
        by_op[result.case.op.name].append(result)
    summaries = [
        {
            "op": name,
            "passed": not any(result.failures for result in results),
            "max_error": max(result.gradient.error for result in results),
            "float32_error": max(result.float32.error for result in results),
        }
        for name, results in by_op.items()
    ]
    passed = all(summary["passed"] for summary in summaries)
    _print_failures(by_op, _flags(settings, shapes, device, threads), to_error=as_json)
    if as_json:
        print_json({"passed": passed, "results": summaries})
    else:
        _print_table(summaries, len(cases))
    if not passed:
        sys.exit(FAILED)


def _cases(names: tuple[str, ...], shapes: list[tuple[int, ...]]) -> list[Case]:
    from netcli.gradcheck import cases_of
    from netcli.graph import ShapeError, registry

    differentiable = sorted(name for name, op in registry.items() if op.differentiable)
    problems = [
        Problem(f"{name} declares no samples to check")
        if name in registry
        else Problem(
            f"there is no op `{name}`",
            help=did_you_mean(name, registry)
            or "`netcli ops` lists the ops that layers are made of",
        )
        for name in names or differentiable
        if name not in registry or not registry[name].samples
    ]
    if problems:
        raise InputError(*problems)
    chosen = dict.fromkeys(names or differentiable)
    try:
        return [case for name in chosen for case in cases_of(registry[name], shapes)]
    except ShapeError as error:
        raise input_error(str(error), help="give one --shape for each input, in order") from None


def _flags(
    settings: Settings, shapes: list[tuple[int, ...]], device: str, threads: int | None
) -> list[str]:
    """All that another run needs to check the same thing."""
    flags = [word for name, value in vars(settings).items() for word in (f"--{name}", str(value))]
    flags += [f"--shape={','.join(map(str, shape))}" for shape in shapes]
    flags += ["--device", device, *(["--threads", str(threads)] if threads else [])]
    files = click.get_current_context().meta[options.PLUGIN_FILES]
    return flags + [f"--plugin={file}" for file in files]


def _print_failures(by_op: dict[str, list[Result]], flags: list[str], to_error: bool) -> None:
    for name, results in by_op.items():
        if failed := [result for result in results if result.failures]:
            for result in failed:
                lines = [f"FAILED {result.case}", *(f"  {each}" for each in result.failures)]
                click.echo("\n".join(lines), err=to_error)
            repeat = shlex.join(["netcli", "gradcheck", name, *flags])
            click.echo(f"  repeat with: {repeat}\n", err=to_error)


def _print_table(summaries: list[dict[str, Any]], samples: int) -> None:
    rows = [
        [
            each["op"],
            "passed" if each["passed"] else "FAILED",
            f"{each['max_error']:.1e}",
            f"{each['float32_error']:.1e}",
        ]
        for each in summaries
    ]
    click.echo(table([["op", "result", "gradient error", "float32 error"], *rows], left=2))
    passed = sum(each["passed"] for each in summaries)
    click.echo(
        f"\n{passed} of {counted(len(rows), 'op')} passed, over {counted(samples, 'sample')}."
    )
