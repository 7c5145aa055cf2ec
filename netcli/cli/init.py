"""`netcli init`."""

from __future__ import annotations

import re
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from netcli.cli import options
from netcli.cli.console import labelled, note, print_json, table, warn
from netcli.cli.summaries import member_lines, model_summary
from netcli.errors import InputError, input_error, shell_quote

if TYPE_CHECKING:
    from netcli.autoconfig import ColumnRole

MAX_INPUTS = 30  # limits only the inputs that are listed without a reason


class _Column(click.ParamType):  # type: ignore[type-arg]  # not generic in older click
    name = "column"

    def convert(self, value: Any, param: Any, ctx: Any) -> int | str:
        """Parse a column as a config does: a bare integer is a position, a quoted one a name."""
        if re.fullmatch(r"0|-?[1-9][0-9]{0,17}", value):
            return int(value)
        return value[1:-1] if re.fullmatch(r"""(["'])-?[0-9]+\1""", value) else str(value)


def _parse_horizons(context: click.Context, option: Any, values: tuple[str, ...]) -> Any:
    from pydantic import TypeAdapter, ValidationError

    from netcli.spec.data import MAX_HORIZONS, Horizons

    given = [int(each) if re.fullmatch("[0-9]{1,10}", each) else each for each in values]
    try:
        return TypeAdapter(Horizons).validate_python(given) if given else ()
    except ValidationError:
        message = f"give a number from 1, or a range of up to {MAX_HORIZONS:,} such as 1..48"
        raise click.BadParameter(message) from None


@click.command(epilog="Example: netcli init data/penguins.csv --target species")
@click.argument("data", shell_complete=options.complete_paths)
@click.option(
    "--target",
    "targets",
    type=_Column(),
    multiple=True,
    help="The column to predict: a name, or a position from 0. By default the last. Repeatable.",
)
@click.option(
    "--task",
    type=click.Choice(["classification", "regression", "multilabel"]),
    help="By default, words or a few whole numbers mean classification.",
)
@click.option(
    "--kind",
    type=click.Choice(["table", "series", "text"]),
    help="How to read the file, in place of the guess.",
)
@click.option(
    "--group",
    type=_Column(),
    help="Rows that share this value, such as a patient's, stay in one split. By default detected.",
)
@click.option("--time", type=_Column(), help="Forecast a series, in the order of this column.")
@click.option("--series", type=_Column(), help="The column that tells several series apart.")
@click.option(
    "--horizon",
    "horizons",
    multiple=True,
    callback=_parse_horizons,
    metavar="ROWS",
    help="How far ahead to forecast: a number, or a range such as 1..48. By default 1. Repeatable.",
)
@click.option(
    "--known",
    type=_Column(),
    multiple=True,
    help="A column that is known ahead, such as holidays. By default, those that are filled in "
    "after the last target. Repeatable.",
)
@click.option(
    "--time-limit",
    type=click.IntRange(10, 86_400),
    metavar="SECONDS",
    help="Size a table's ensemble, or fine-tuning, to this time here. More gives a better model.",
)
@click.option(
    "--pretrained",
    is_flag=False,
    flag_value="",
    multiple=True,
    metavar="[NAME]",
    help="Start from a model on the Hugging Face hub, or in a folder. By default one that suits "
    "the data. Repeat it to name one for text and one for images.",
)
@click.option(
    "-o",
    "--output",
    type=click.Path(path_type=Path, dir_okay=False),
    default="config.yaml",
    help="Where to write the config. By default config.yaml.",
)
@click.option("--force", is_flag=True, help="Replace that file if it exists.")
@options.plugins
@options.as_json
def init(data: str, output: Path, force: bool, as_json: bool, **choices: Any) -> None:
    """Look at a table, a series, images or a text, and write a config that suits it."""
    from netcli.autoconfig import Request, draft_config, load_project, save, with_wide_source
    from netcli.cli import outputs
    from netcli.data.structure import ENTITY_REASON
    from netcli.data.summary import describe_columns
    from netcli.spec import parse_source_argument

    request = Request(parse_source_argument(data), folder=output.parent, **choices)
    outputs.check_output(output, [request.source])
    if output.exists() and not (force and output.is_file()):
        hint = outputs.NEW_NAME_HINT + ", or replace it with --force" * output.is_file()
        raise input_error(f"{output} already exists", help=hint)
    request = with_wide_source(request)
    draft = draft_config(request)
    if request.time_limit and not draft.follows_time_limit:
        message = "--time-limit sizes the ensemble for a table with no images, and this is not one"
        raise input_error(
            message,
            help="leave it out, and set `train.steps` in the config"
            + ", or add --pretrained" * bool(draft.pretrained_use),
        )
    save(draft, request.source, output)
    try:
        project = load_project(output)
    except InputError:
        note(f"Wrote {output}, but it cannot train until you fix this in the config or data:\n")
        raise
    warn(project.warnings)
    # Cells that do not fit an inferred type can still turn a column into categories.
    types = {name: kind for name, kind, *_ in describe_columns(project.dataset.preprocessor)}
    columns = [
        replace(x, type=types.get(x.name, x.type)) if x.role == "input" else x
        for x in draft.columns
    ]
    columns = [  # and the split may have found that an input names an entity
        replace(x, role="id", reason=ENTITY_REASON) if (x.role, x.type) == ("input", "id") else x
        for x in columns
    ]
    if as_json:
        splits = {"train": project.dataset.train, **project.held_out}
        print_json(
            {
                "config": str(output),
                "kind": draft.kind,
                "notes": draft.notes,
                "split": project.dataset.record.reason,
                "columns": list(map(asdict, columns)),
                "rows": {name: len(split) for name, split in splits.items()},
                "parameters": project.parameters,
            }
        )
        return
    summary = [*project.summary, ("model", model_summary(project)), *member_lines(project)]
    paragraphs = [
        _column_table(columns),
        "\n".join(labelled(label, text) for label, text in summary),
        "\n".join(draft.notes),
        f"Wrote {output}. Next:\n  netcli train {shell_quote(output)}",
    ]
    click.echo("\n\n".join(filter(None, paragraphs)))


def _column_table(columns: list[ColumnRole]) -> str:
    from netcli.errors import quoted

    plain = [each for each in columns if each.role == "input" and not each.reason]
    hidden = set(plain[MAX_INPUTS:])
    rows = [
        (
            quoted(each.name)[1:-1],
            each.type,
            f"{max(each.missing_share, 0.001):.1%}" if each.missing_share else "none",
            each.role + (f": {each.reason}" if each.reason else ""),
        )
        for each in columns
        if each not in hidden
    ]
    rest = f"\nand {len(hidden):,} more inputs" if hidden else ""
    return table([("column", "type", "missing", "role"), *rows], left=4) + rest if rows else ""
