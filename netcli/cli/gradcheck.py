"""`netcli gradcheck`."""

from __future__ import annotations

import sys
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from click.shell_completion import CompletionItem

from netcli.cli import options
from netcli.cli.console import FAILED, note, print_json, table
from netcli.cli.hints import read_config
from netcli.errors import InputError, Problem, counted, did_you_mean, input_error, shell_quote

if TYPE_CHECKING:
    from netcli.backends import Backend
    from netcli.gradcheck import Case, Result, Settings


POSITIVE = click.FloatRange(min=0, min_open=True)


def _complete(
    context: click.Context, parameter: click.Parameter, prefix: str
) -> list[CompletionItem]:
    """Complete paths and op names.

    Paths go first, because click's bash script drops any completions that come before them.
    """
    from netcli.cli.reference import ops_by_family

    ops = (op for members in ops_by_family().values() for op in members)
    names = [CompletionItem(op.name) for op in ops if op.name.startswith(prefix)]
    return [*options.complete_paths(context, parameter, prefix), *names]


@click.command(epilog="Example: netcli gradcheck conv2d --shape 2,9,9,3 --shape 3,3,3,5")
@click.argument("names", metavar="[OP... | CONFIG]", nargs=-1, shell_complete=_complete)
@click.option("--all", "check_all", is_flag=True, help="Check every differentiable op.")
@click.option(
    "--order",
    type=click.IntRange(1, 4),
    default=1,
    show_default=True,
    help="The derivative's order.",
)
@click.option(
    "--shape",
    "shapes",
    multiple=True,
    type=options.SHAPE,
    help="The shape of an input, in place of the samples'. Give one for each input, in order.",
)
@options.number("--step", POSITIVE, default=1e-6, help="The finite-difference step.")
@options.number(
    "--tolerance",
    POSITIVE,
    default=1e-6,
    help="The largest error in float64: relative, or absolute below 1.",
)
@click.option(
    "--seed",
    type=click.IntRange(min=0),
    default=0,
    show_default=True,
    help="The seed of the random inputs.",
)
@options.overrides
@options.device_options
@options.plugins
@options.as_json
def gradcheck(
    names: tuple[str, ...],
    check_all: bool,
    order: int,
    shapes: Sequence[tuple[int, ...]],
    step: float,
    tolerance: float,
    seed: int,
    overrides: tuple[str, ...],
    threads: int | None,
    device: str,
    as_json: bool,
) -> None:
    """Check compiled gradients against finite differences.

    Each sample of each op is compiled twice. Its float64 gradient, under random cotangents, must
    match central differences, and its float32 values and gradient must match NumPy's.

    Given a config, it checks the whole model's gradient in float64, parameter by parameter.
    """
    from netcli.backends import load_backend
    from netcli.gradcheck import Settings

    if check_all == bool(names):
        raise click.UsageError("name the ops or the config to check, or give --all")
    settings = Settings(step, tolerance, seed, order)
    if len(names) == 1 and not names[0].isidentifier():
        if shapes:
            raise click.UsageError("--shape is for ops; a config's shapes come from its data")
        backend = load_backend(device, threads)
        summaries, total = _check_config(Path(names[0]), overrides, backend, settings, as_json), ""
    else:
        if overrides:
            raise click.UsageError("--set changes a config, but these are ops")
        cases = _cases(names, shapes)
        by_op = _check_ops(cases, load_backend(device, threads), settings)
        _print_failures(by_op, _repeat_flags(settings, shapes, device, threads), to_stderr=as_json)
        summaries = [_summary(name, results) for name, results in by_op.items()]
        total = f", over {counted(len(cases), 'sample')}"
    passed = all(summary["passed"] for summary in summaries)
    if as_json:
        print_json({"passed": passed, "results": summaries})
    else:
        _print_table(summaries, "op" if total else "parameter", total)
    if not passed:
        sys.exit(FAILED)


def _check_config(
    path: Path, overrides: Sequence[str], backend: Backend, settings: Settings, to_stderr: bool
) -> list[dict[str, Any]]:
    from netcli.training.gradcheck import check_model
    from netcli.training.project import Project

    project = Project.load(read_config(path, [*overrides, "dtype=float64"]))
    count = sum(len(each.training.variables.parameters) for each in project.parts.values())
    results = (
        (f"{member}.{name}" if member else name, mismatch)
        for member, each in project.parts.items()
        for name, mismatch in check_model(each, backend, settings)
    )
    summaries = []
    note(f"Compiling and checking {counted(count, 'parameter')}, in float64.")
    for name, mismatch in _with_progress_bar(results, count):
        if not (passed := mismatch.error <= settings.tolerance):
            click.echo(f"FAILED {name}\n  {mismatch}\n", err=to_stderr)
        summaries.append({"op": name, "passed": passed, "max_error": mismatch.error})
    return summaries


def _check_ops(cases: list[Case], backend: Backend, settings: Settings) -> dict[str, list[Result]]:
    from netcli.gradcheck import check_cases

    note(f"Compiling and checking {counted(len(cases), 'sample')}, in float64 and float32.")
    by_op: dict[str, list[Result]] = defaultdict(list)
    for result in _with_progress_bar(check_cases(cases, backend, settings), len(cases)):
        by_op[result.case.op.name].append(result)
    return by_op


def _with_progress_bar(results: Iterable[Any], count: int) -> Iterable[Any]:
    from netcli.system.progress import ProgressBar

    return ProgressBar(results, "checking", count, unit="check")


def _summary(name: str, results: list[Result]) -> dict[str, Any]:
    return {
        "op": name,
        "passed": not any(result.failures for result in results),
        "max_error": max(result.gradient.error for result in results),
        "float32_error": max(result.float32.error for result in results),
    }


def _cases(names: tuple[str, ...], shapes: Sequence[tuple[int, ...]]) -> list[Case]:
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
    unique_names = dict.fromkeys(names or differentiable)
    try:
        return [case for name in unique_names for case in cases_of(registry[name], shapes)]
    except ShapeError as error:
        raise input_error(str(error), help="give one --shape for each input, in order") from None


def _repeat_flags(
    settings: Settings, shapes: Sequence[tuple[int, ...]], device: str, threads: int | None
) -> list[str]:
    """Return the flags that reproduce this check in another run."""
    flags = [word for name, value in vars(settings).items() for word in (f"--{name}", str(value))]
    flags += [f"--shape={','.join(map(str, shape))}" for shape in shapes]
    flags += ["--device", device, *(["--threads", str(threads)] if threads else [])]
    files = click.get_current_context().meta[options.PLUGIN_FILES]
    return flags + [f"--plugin={file}" for file in files]


def _print_failures(by_op: dict[str, list[Result]], flags: list[str], to_stderr: bool) -> None:
    for name, results in by_op.items():
        if failed := [result for result in results if result.failures]:
            for result in failed:
                lines = [f"FAILED {result.case}", *(f"  {each}" for each in result.failures)]
                click.echo("\n".join(lines), err=to_stderr)
            repeat = " ".join(map(shell_quote, ["netcli", "gradcheck", name, *flags]))
            click.echo(f"  repeat with: {repeat}\n", err=to_stderr)


def _print_table(summaries: list[dict[str, Any]], noun: str, total: str) -> None:
    titles = {"max_error": "gradient error", "float32_error": "float32 error"}
    errors = [key for key in titles if key in summaries[0]]
    rows = [
        [each["op"], "passed" if each["passed"] else "FAILED", *(f"{each[k]:.1e}" for k in errors)]
        for each in summaries
    ]
    click.echo(table([[noun, "result", *map(titles.__getitem__, errors)], *rows], left=2))
    passed = sum(each["passed"] for each in summaries)
    click.echo(f"\n{passed} of {counted(len(rows), noun)} passed{total}.")
