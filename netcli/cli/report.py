"""`netcli report`."""

import click


@click.command()
def report() -> None:
    raise NotImplementedError
