"""Detecting what kind of data a source holds, and drafting a config for that kind."""

from dataclasses import replace

from netcli.autoconfig.arrays import draft_for_arrays, holds_arrays
from netcli.autoconfig.draft import HELD_OUT, Draft
from netcli.autoconfig.images import draft_for_images
from netcli.autoconfig.profile import profile_table
from netcli.autoconfig.request import Request
from netcli.autoconfig.segmentation import draft_for_masks
from netcli.autoconfig.series import draft_for_series
from netcli.autoconfig.tables import draft_for_table
from netcli.autoconfig.texts import draft_for_text
from netcli.autoconfig.timeline import find_timeline
from netcli.data.kinds import Text
from netcli.data.sources.folders import resolve_folders
from netcli.errors import InputError, input_error
from netcli.readers.files import suffix_of
from netcli.readers.folders import is_image_source
from netcli.readers.text_folders import is_text_folder
from netcli.spec.sources import FileSource, PairSource, paths_of

PROSE = {"", ".md", ".rst", ".tex", ".text", ".html", ".py"}  # suffixes that seldom hold a table


def draft_config(request: Request) -> Draft:
    source = request.source
    if request.kind in ("table", "text"):
        _reject(request.series_options, f"a {request.kind}")
    if isinstance(source, FileSource) and is_text_folder(source.path):
        return _draft_for_text_folder(request)
    if any(map(is_image_source, paths_of(source).values())):
        _reject([*_options_for_rows(request), *["--kind"] * bool(request.kind)], "images")
        data, _ = resolve_folders(request.data())
        has_masks = isinstance(data.train, PairSource) and data.train.targets
        return draft_for_masks(data) if has_masks else draft_for_images(data)
    is_unexplained = not request.kind and not _options_for_rows(request)
    if request.kind == "text" or (is_unexplained and Text().accepts(request.data())):
        _reject(_options_for_rows(request), "a text")
        return draft_for_text(source, is_a_guess=not request.kind)
    if holds_arrays(source):
        others = {"--kind": request.kind, "--group": request.group}
        _reject([*request.series_options, *(x for x in others if others[x] is not None)], "arrays")
        return draft_for_arrays(request)
    try:
        table = profile_table(request)
    except InputError as error:
        if is_unexplained and isinstance(source, FileSource) and suffix_of(source.path) in PROSE:
            hint = "this was read as a table; if it is a text to continue, add --kind text"
            raise InputError(replace(error.problems[0], help=hint)) from None
        raise
    may_be_series = request.asks_for_series or (request.kind is None and request.group is None)
    if may_be_series and (timeline := find_timeline(table, request)):
        return draft_for_series(table, timeline, request)
    return draft_for_table(table, request)


def _draft_for_text_folder(request: Request) -> Draft:
    """Draft the table that the folder is read as, from its training split if it has splits."""
    others = {"--kind": request.kind not in (None, "table"), "--group": request.group is not None}
    _reject([*request.series_options, *filter(others.get, others)], "a folder of texts")
    if request.targets not in ((), ("class",), (-1,)):
        _reject(["--target"], "a folder of texts, whose classes are its folders")
    data, _ = resolve_folders(request.data())
    request = replace(request, source=data.train, targets=("class",))
    draft = draft_for_table(profile_table(request), request)
    return replace(
        draft,
        title="Tells which folder a text belongs in.",
        data=[each for each in draft.data if each != HELD_OUT or not data.test],
    )


def _options_for_rows(request: Request) -> list[str]:
    given = {"--target": request.targets, "--task": request.task}
    return [
        *filter(given.get, given),
        *["--group"] * (request.group is not None),
        *request.series_options,
    ]


def _reject(options: list[str], what: str) -> None:
    if options:
        raise input_error(f"{options[0]} does not apply to {what}", help=f"remove {options[0]}")
