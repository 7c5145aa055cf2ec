"""`netcli check`."""

from pathlib import Path

import click

from netcli.cli import options
from netcli.cli.console import labelled, print_json, table, warn
from netcli.cli.hints import read_config
from netcli.cli.summaries import member_lines, model_summary
from netcli.errors import size

MAX_COLUMNS = 50


@click.command(epilog="Example: netcli check configs/adult.yaml")
@options.config_argument
@click.option("--dot", is_flag=True, help="Print the model as a Graphviz graph: | dot -Tsvg")
@options.plugins
@options.as_json
def check(config: Path, overrides: tuple[str, ...], dot: bool, as_json: bool) -> None:
    """Validate a config, and show its columns, layers and memory."""
    from netcli.data.summary import describe_columns
    from netcli.model.diagram import diagram
    from netcli.nn.layers.inputs import written
    from netcli.sweep.space import Space
    from netcli.training.project import Project

    space = Space.of(read_config(config, overrides), config)
    space.require_buildable(project := Project.load(space.base))
    dataset, parts = project.dataset, project.parts
    warn(project.warnings)
    if dot:
        if as_json:
            raise click.UsageError("give --dot or --json, not both")
        click.echo("\n".join(diagram(each.training) for each in parts.values()))
        return
    layers = [
        (f"{name}.{layer.name}" if name else layer.name, layer)
        for name, each in parts.items()
        for layer in each.training.layers
    ]
    if as_json:
        splits = {"train": dataset.train, "validation": dataset.validation, "test": dataset.test}
        print_json(
            {
                "parameters": project.parameters,
                "rows": {name: len(split) if split else 0 for name, split in splits.items()},
                "layers": [
                    {"name": name, "shape": layer.shape, "parameters": layer.parameters}
                    for name, layer in layers
                ],
            }
        )
        return
    memory = project.memory()
    sizes = (
        f"{size(memory['data'])} of data, {size(memory['state'])} of weights and optimizer state, "
        f"{size(memory['step'])} for a step"
    )
    summary = [*project.summary, ("model", model_summary(project)), *member_lines(project)]
    for label, text in [*summary, ("memory", sizes), *space.summary]:
        click.echo(labelled(label, text))
    if columns := describe_columns(dataset.preprocessor):
        click.echo(
            "\n"
            + table([("column", "type", "missing", "encoding"), *columns[:MAX_COLUMNS]], left=4)
        )
        if len(columns) > MAX_COLUMNS:
            click.echo(f"and {len(columns) - MAX_COLUMNS:,} more")
    rows = [(name, written(layer.shape), f"{layer.parameters:,}") for name, layer in layers]
    inputs = project.training.forward.inputs
    first = [("input" if n == "x" else n, written(x.shape[1:]), "") for n, x in inputs.items()]
    click.echo("\n" + table([("layer", "shape", "parameters"), *first, *rows], left=2))
