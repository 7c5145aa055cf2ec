"""A finished run's held-out rows again: each split as it was scored, and as the user wrote it."""

from dataclasses import replace

import numpy as np

from netcli.datasets import cautions, records
from netcli.datasets.dataset import Split
from netcli.datasets.encoding import Encoding
from netcli.datasets.fingerprint import Fingerprint, digest_split
from netcli.datasets.loading import find_share, load_new
from netcli.datasets.reading.layout import nowhere
from netcli.datasets.reading.matching import Match
from netcli.datasets.reading.rows import Rows
from netcli.datasets.reading.sources import Reader
from netcli.datasets.splits import deal
from netcli.spec.data import DataSpec
from netcli.spec.sources import Source


def load_split(
    data: DataSpec, seed: int, encoding: Encoding, fingerprint: str, name: str
) -> tuple[Split | None, list[str]]:
    """The split `name`, if the run has one, and a warning if its own file has changed."""
    share, trained = data.holdouts[name], Fingerprint.parse(fingerprint)
    if not isinstance(share, Source):
        found = find_share(data, seed, encoding, trained, name) if share else None
        return found[0] if found else None, []
    file, split, _ = load_new(share, encoding, data.root, seed, name)
    is_same = name not in trained.others or trained.others[name] == digest_split(split, encoding)
    return split, [] if is_same else [cautions.about_changed_rows(name, file)]


def written_rows(data: DataSpec, seed: int, encoding: Encoding, name: str) -> tuple[Rows, bool]:
    """The rows that the positions of `load_split` point into, and whether their file has lines.

    Where it has none, their `lines` are their indices in it.
    """
    if isinstance(share := data.holdouts[name], Source):
        reader = Reader(data.root, encoding.missing, Match(encoding), encoding.labels)
        rows = reader.read(share, (seed, records.RANDOM_STREAMS[name]), nowhere)
        rows, window = records.as_trained(rows, encoding), encoding.window
    else:
        rows = records.read_training_source(data, seed, nowhere, bool(encoding.targets))
        window = None
    if not (has_lines := bool(rows.lines.any())):
        rows = replace(rows, lines=np.arange(len(rows)))
    rows = records.prepared(rows, encoding.targets, encoding.window is not None, window)
    if not (encoding.window or isinstance(share, Source)):
        rows = rows.take(np.sort(deal(rows, encoding.targets, data, seed)[name]))
    return rows, has_lines
