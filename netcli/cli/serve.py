"""`netcli serve`."""

from pathlib import Path

import click

from netcli.cli import options
from netcli.cli.console import note


@click.command(epilog="Example: netcli serve runs/penguins --port 8080")
@click.argument("checkpoint", type=click.Path(path_type=Path))
@click.option(
    "--host",
    default="127.0.0.1",
    show_default=True,
    help="The address to listen on. 0.0.0.0 lets other machines in, with no password.",
)
@click.option(
    "--port", type=click.IntRange(0, 65535), default=8000, show_default=True, help="0 takes any."
)
@options.number(
    "--max-body",
    click.FloatRange(0, 10_000, min_open=True),
    default=10,
    metavar="MB",
    help="The largest request.",
)
@options.device_options
@options.plugins
def serve(
    checkpoint: Path, host: str, port: int, max_body: float, threads: int | None, device: str
) -> None:
    """Answer requests for predictions over HTTP.

    POST `{"instances": [{COLUMN: VALUE, ...}, ...]}` to /predict. /openapi.json lists the columns
    and the parameters. SIGTERM or Ctrl-C stops it, once the requests under way are answered.
    """
    from netcli.backends import load_backend
    from netcli.checkpoints.trained import TrainedModel
    from netcli.system.extras import from_extra

    with from_extra("serve", "`netcli serve`"):
        from netcli.serving import server

    def on_ready(url: str) -> None:
        note(f"Serving {checkpoint} at {url}/predict. Press Ctrl-C to stop.")

    trained, backend = TrainedModel.read(checkpoint), load_backend(device, threads)
    server.serve(trained, backend, (host, port), round(max_body * 1e6), on_ready)
