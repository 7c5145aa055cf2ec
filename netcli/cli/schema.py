"""`netcli schema`."""

from pathlib import Path

import click

from netcli.cli import options
from netcli.cli.console import print_json


@click.command(epilog="Example: netcli schema -o netcli.schema.json")
@click.option(
    "-o",
    "--output",
    type=click.Path(path_type=Path, dir_okay=False),
    help="Where to write it, in place of standard output. It may replace an earlier schema.",
)
@options.plugins
@options.as_json
def schema(output: Path | None, as_json: bool) -> None:
    """Print a JSON Schema of configs, for an editor's completion and checking."""
    from netcli.autoconfig.schema_file import link_to, replace_schema
    from netcli.spec.schema import schema_text

    if not output:
        click.echo(schema_text(), nl=False)
        return
    replace_schema(output)
    if as_json:
        print_json({"file": str(output)})
    else:
        click.echo(f"Wrote {output}. Start a config beside it with:\n  {link_to(output)}")
