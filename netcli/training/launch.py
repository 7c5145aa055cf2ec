"""From a config and a folder to a loop that is ready to run, anew or from a checkpoint."""

from collections.abc import Callable

from netcli.backends import Backend
from netcli.spec import Config
from netcli.training.checkpoint import Checkpoint
from netcli.training.loop import Loop
from netcli.training.project import Project
from netcli.training.resuming import require_same_config, require_same_data
from netcli.training.run_folder import RunFolder
from netcli.training.trainer import Trainer


def prepared_loop(
    config: Config,
    folder: RunFolder,
    resume: bool,
    backend: Callable[[], Backend],
    introduce: Callable[[Project], None],
) -> Loop:
    """The cheap refusals come first. The backend is loaded last, since it is slow to import."""
    saved = None
    if not resume:
        folder.refuse_if_taken()
    elif folder.latest:
        require_same_config(config, saved := Checkpoint.read(folder.latest))
    else:
        folder.refuse_if_foreign(config)
    project = Project.load(config, is_resumed=bool(saved))
    if saved:
        require_same_data(project, saved)
    introduce(project)
    loop = Loop(Trainer(project, backend()), folder)
    if saved:
        loop.resume(saved)
    return loop
