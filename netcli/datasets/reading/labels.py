"""A source's `labels`, which rename the values of its targets."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from netcli.datasets.column import Column, canonical, in_order, quoted
from netcli.errors import did_you_mean, listed


def relabelled(target: Column, labels: Mapping[str, str]) -> Column:
    if not labels:
        return target
    renames = {canonical(old.strip()): new.strip() for old, new in labels.items()}
    texts, codes = target.coded()
    renamed = [renames.get(canonical(text), text) for text in texts]
    return Column.of_coded(target.name, target.file, target.lines, (renamed, codes))


def about_unmatched(targets: Sequence[Column], labels: Mapping[str, str]) -> Iterator[str]:
    """A warning for each key of `labels` that renames nothing."""
    if not labels or not targets:
        return
    names = listed((quoted(target.name) for target in targets), "or")
    written = {text for target in targets for text in target.coded()[0]}
    found = set(map(canonical, written))
    for old in labels:
        if canonical(old.strip()) not in found:
            values = in_order(written - {""})
            hint = did_you_mean(old, values) or f"it has {listed(map(quoted, values), most=5)}"
            yield (
                f"{Path(targets[0].file).name}: `labels` renames {quoted(old)}, which "
                f"{names} does not have; {hint}"
            )
