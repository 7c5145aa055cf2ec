"""Run as `python -m benchmarks.pretrained`. Tables have a text, and then its class."""

from pathlib import Path
from tempfile import TemporaryDirectory

import click

from benchmarks.pretrained.accuracy import by_netcli, by_tf_idf, few_images, few_rows
from benchmarks.pretrained.generation import compare_generation
from benchmarks.pretrained.speed import compare_epochs
from benchmarks.tables import table
from netcli.system.machine import usable_cores

SOURCE = click.Path(exists=True, resolve_path=True, path_type=Path)


@click.group()
def main() -> None:
    pass


@main.command()
@click.argument("train", type=SOURCE)
@click.argument("test", type=SOURCE)
@click.option("--shots", type=int, help="Train on only so many rows of each class.")
def accuracy(train: Path, test: Path, shots: int | None) -> None:
    """Print the accuracy and time of `init`'s configs, on two tables or two folders of images."""
    with TemporaryDirectory() as scratch:
        if shots:
            train = (few_images if train.is_dir() else few_rows)(train, shots, Path(scratch))
        row = {
            "init": by_netcli(train, test),
            "--pretrained": by_netcli(train, test, "--pretrained"),
        }
        click.echo(table([row if train.is_dir() else row | {"TF-IDF": by_tf_idf(train, test)}]))


@main.command()
@click.argument("train", type=SOURCE)
@click.option("--threads", default=usable_cores())
@click.option("--rounds", default=3, show_default=True)
def epoch(train: Path, threads: int, rounds: int) -> None:
    """Print the time and memory of one epoch of fine-tuning MiniLM."""
    with TemporaryDirectory() as scratch:
        click.echo(table(compare_epochs(train, Path(scratch), threads, rounds)))


@main.command()
@click.option("--threads", default=usable_cores())
@click.option("--rounds", default=3, show_default=True)
def generate(threads: int, rounds: int) -> None:
    """Print the tokens a second that SmolLM2-135M generates."""
    with TemporaryDirectory() as scratch:
        click.echo(table(compare_generation(Path(scratch), threads, rounds)))


if __name__ == "__main__":
    main()
