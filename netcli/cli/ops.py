"""`netcli ops`."""

import textwrap

import click

from netcli.cli import options
from netcli.cli.console import print_json
from netcli.errors import did_you_mean, input_error

WIDTH, INDENT = 100, 17
TITLES = "layers", "named losses", "optimizers", "schedules"


def _names() -> list[str]:
    from netcli.cli.reference import REGISTRIES
    from netcli.graph import registry

    return sorted({*registry, *(name for functions in REGISTRIES.values() for name in functions)})


def _complete(_: click.Context, __: click.Parameter, prefix: str) -> list[str]:
    return [name for name in _names() if name.startswith(prefix)]


@click.command(epilog="Example: netcli ops conv2d")
@click.argument("name", required=False, shell_complete=_complete)
@options.plugins
@options.as_json
def ops(name: str | None, as_json: bool) -> None:
    """List the ops, layers, losses, optimizers and schedules, or describe one."""
    from netcli.cli import reference
    from netcli.graph import registry

    if name and name not in (known := _names()):
        hint = did_you_mean(name, known) or "`netcli ops` lists them"
        raise input_error(f"there is no op or layer `{name}`", help=hint)
    selected = [op for _, op in sorted(registry.items()) if name in (None, op.name)]
    declared = {
        kind: [each for each in sorted(functions) if name in (None, each)]
        for kind, functions in reference.REGISTRIES.items()
    }
    if as_json:
        listed = [{"name": op.name, "differentiable": op.differentiable} for op in selected]
        print_json({"ops": listed, "layers": [{"name": layer} for layer in declared["layer"]]})
    elif name:
        parts = [reference.describe(kind, name) for kind, names in declared.items() if names]
        click.echo("\n\n".join([*map(reference.describe_op, selected), *parts]))
    else:
        groups = {
            family: [op.name + "*" * (not op.differentiable) for op in members]
            for family, members in reference.ops_by_family().items()
        }
        for label, names in [*groups.items(), *zip(TITLES, declared.values(), strict=True)]:
            first = f"{label:<{INDENT - 1}} "
            click.echo(
                textwrap.fill(
                    " ".join(names), WIDTH, initial_indent=first, subsequent_indent=" " * INDENT
                )
            )
        click.echo(f"\n{len(selected)} ops; * has no gradient. `netcli ops NAME` describes one.")
