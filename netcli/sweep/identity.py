"""The config, ranges and file digests that a study stores, so that it resumes only unchanged."""

import hashlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from netcli.checkpoints.held_out import changed_source
from netcli.checkpoints.migrations import migrate_spec
from netcli.checkpoints.run_folder import checkpoint_path
from netcli.errors import InputError, Problem, input_error
from netcli.pretrained.weights import Weights
from netcli.readers.files import open_file
from netcli.spec import Config, restore_config
from netcli.spec.changes import differences, dotted, format_value
from netcli.sweep.space import Space
from netcli.training.project import Project
from netcli.training.resume import CHANGEABLE_KEYS, MAX_REPORTED_CHANGES

# Data paths may change, since the data's digests are compared instead.
DATA_PATH_KEYS = [location for location in CHANGEABLE_KEYS if location[0] == "data"]
HINT = "change it back, or start another sweep with --out"
RESTORE_HINT = "restore it, or start another sweep with --out"


class Identity(BaseModel):
    config: dict[str, Any]
    ranges: dict[str, str]
    fingerprint: str
    has_plain_split: bool = True  # whether the config and the seed alone give the split

    @staticmethod
    def of(space: Space, project: Project) -> "Identity":
        ranges = {key: str(each) for key, each in space.ranges.items()}
        config, fingerprint = project.config.resolved(), project.dataset.fingerprint
        is_plain = project.dataset.record.parts is None
        return Identity(
            config=config, ranges=ranges, fingerprint=fingerprint, has_plain_split=is_plain
        )

    @property
    def lacks_test(self) -> bool:
        return isinstance(data := self.config.get("data"), dict) and data.get("test") is None

    def require_same(self, space: Space, project: Project, file: Path) -> None:
        """Raise if the ranges, the config or the data differ from those stored."""
        problems = list(self._changes(space, project, file))
        if problems:
            raise InputError(*problems[:MAX_REPORTED_CHANGES])
        # Checked last, since a changed config can also change the fingerprint.
        require_same_data(self.fingerprint, project)

    def _changes(self, space: Space, project: Project, file: Path) -> Iterator[Problem]:
        current, document = Identity.of(space, project), space.base.document
        for key in self.ranges | current.ranges:
            old, new = (each.ranges.get(key, "not swept") for each in (self, current))
            if old != new:
                message = f"cannot resume the sweep: `{key}` was {old}, and is now {new}"
                yield Problem(message, document.key_place("sweep", key), help=HINT)
        migrate_spec(self.config)
        stored = restore_config(self.config, file).resolved()  # fills in newer keys' defaults
        for location, before, after in differences(stored, current.config):
            if not any(location[: len(path)] == path for path in DATA_PATH_KEYS):
                old, new = format_value(before), format_value(after)
                change = f"`{dotted(location)}` was {old}, and is now {new}"
                yield Problem(
                    f"cannot resume the sweep: {change}", document.place(*location), help=HINT
                )


def require_same_data(fingerprint: str, project: Project) -> None:
    if name := changed_source(fingerprint, project.dataset, project.config.spec.data):
        key = "validation" if name == "validation" else "train"
        raise input_error(
            f"the data in `data.{key}` has changed since the sweep began",
            project.config.document.place("data", key),
            help=RESTORE_HINT,
        )


def model_digests(config: Config) -> dict[str, str]:
    """Return the digest of each model's or `init_from`'s files, keyed by its name in messages."""
    digests = {}
    for layer, _, place in config.imports:
        name = f"{layer.path}, up to `{layer.output}`," if layer.output else str(layer.path)
        digests[name] = config.onnx_files.imported(layer, place).digest
    for each in config.pretrained:  # an ensemble's members mostly repeat one model
        published = config.published.get(each.layer.name, each.item.place)
        if published.name not in digests:
            digests[published.name] = Weights.of(published).digest()
    if (start := config.spec.train.init_from) and isinstance(start.path, Path):
        with open_file(checkpoint_path(start.path)) as file:
            digests[str(start.path)] = hashlib.file_digest(file, "sha256").hexdigest()
    return digests
