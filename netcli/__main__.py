"""`python -m netcli`."""

from netcli.cli import main

main(prog_name="netcli")
