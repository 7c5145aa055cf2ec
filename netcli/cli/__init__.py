"""The command line: parsing and printing only.

Each command imports its dependencies when it runs, so that `--help` is fast.
"""

import gc
from typing import Any

import click

from netcli import __version__
from netcli.cli.bench import bench
from netcli.cli.check import check
from netcli.cli.console import use_utf8
from netcli.cli.errors import exit_on_error
from netcli.cli.evaluate import evaluate
from netcli.cli.export import export
from netcli.cli.generate import generate
from netcli.cli.gradcheck import gradcheck
from netcli.cli.init import init
from netcli.cli.inspect import inspect
from netcli.cli.ops import ops
from netcli.cli.predict import predict
from netcli.cli.report import report
from netcli.cli.schema import schema
from netcli.cli.serve import serve
from netcli.cli.sweep import sweep
from netcli.cli.train import train


class _Commands(click.Group):
    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return super().get_command(ctx, "eval" if cmd_name == "evaluate" else cmd_name)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        """List the commands in workflow order, with summaries that are not truncated."""
        rows = [(name, (x.help or "").splitlines()[0]) for name, x in self.commands.items()]
        with formatter.section("Commands"):
            formatter.write_dl(rows)

    def invoke(self, ctx: click.Context) -> Any:
        use_utf8()
        with exit_on_error():
            return super().invoke(ctx)


@click.group(
    cls=_Commands,
    commands=[
        *(init, check, train, sweep, evaluate, predict, serve, generate),
        *(report, inspect, export, gradcheck, bench, ops, schema),
    ],
    epilog="Example: netcli init data/penguins.csv --target species",
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(__version__, prog_name="netcli")
def main() -> None:
    """Describe a network in YAML, point it at your data, and train it on compiled kernels."""
    # Imports and graphs allocate many objects but little garbage, so collect less often.
    gc.set_threshold(700_000)
