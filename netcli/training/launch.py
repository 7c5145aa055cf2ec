"""Building a training loop from a config and a run folder, new or resumed."""

from collections.abc import Callable

from netcli import __version__
from netcli.backends import Backend
from netcli.checkpoints.run_folder import RunFolder
from netcli.errors import input_error
from netcli.spec import Config
from netcli.spec.pretrained import with_pretrained_inputs
from netcli.system.parallelism import DEFAULT_PARALLELISM, Parallelism
from netcli.system.ranks import Ranks
from netcli.training.ensemble.loop import EnsembleLoop
from netcli.training.loop import Loop
from netcli.training.parallelism import partitioned
from netcli.training.project import Project, with_folders_resolved
from netcli.training.resume import (
    load_resumed,
    require_same_config,
    require_same_data,
    resolved_like,
)
from netcli.training.trainer import Trainer

AnyLoop = Loop | EnsembleLoop


def new_loop(
    project: Project,
    backend: Backend,
    folder: RunFolder,
    parallelism: Parallelism = DEFAULT_PARALLELISM,
) -> AnyLoop:
    """Compile a project, and return its loop at the first step."""
    project = partitioned(project, backend, parallelism)
    project.frozen.compute(backend, project.model.ranks)
    if project.members:
        return EnsembleLoop(project, backend, folder)
    return Loop(Trainer(project, backend), folder)


def prepare_loop(
    config: Config,
    folder: RunFolder,
    resume: bool,
    backend: Callable[[], Backend],
    on_loaded: Callable[[Project], None],
    parallelism: Parallelism = DEFAULT_PARALLELISM,
) -> AnyLoop:
    """Return a loop that is ready to run. `on_loaded` is called before compilation.

    The cheap checks run first, and the backend is loaded last, since it is slow to import.
    """
    _require_same_on_all_ranks(folder.ranks, config, parallelism)
    if saved := folder.read_latest() if resume else None:
        config = resolved_like(config, saved)
        require_same_config(config, saved)
    elif resume:
        resolved, _ = with_folders_resolved(with_pretrained_inputs(config))
        folder.ranks.run_and_broadcast(lambda: folder.require_no_other_run(resolved))
    else:
        folder.ranks.run_and_broadcast(folder.require_no_run)
    project = (
        load_resumed(config, saved, folder.ranks)
        if saved
        else Project.load(config, ranks=folder.ranks)
    )
    if saved:
        require_same_data(project, saved)
    on_loaded(project)
    loop = new_loop(project, backend(), folder, parallelism)
    if saved:
        loop.resume(saved)
    return loop


def _require_same_on_all_ranks(ranks: Ranks, config: Config, parallelism: Parallelism) -> None:
    """Each host reads its own files, and a difference would silently train a wrong model."""
    if ranks.count == 1:
        return
    local = {"netcli": __version__, "config": config.resolved(), "options": parallelism}
    first, *others = ranks.all_gather(local)
    for number, other in enumerate(others, 1):
        for key in (key for key in local if other[key] != first[key]):
            hint = "give every host the same install, and the same files at the same paths"
            raise input_error(f"ranks 0 and {number} do not have the same {key}", help=hint)
