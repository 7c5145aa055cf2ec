"""`netcli schema`."""

import click


@click.command()
def schema() -> None:
    raise NotImplementedError
