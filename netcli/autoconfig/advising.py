"""Telling what kind of data a source holds."""

from dataclasses import replace

from netcli.autoconfig.draft import Draft
from netcli.autoconfig.forecasting import advise_series
from netcli.autoconfig.images import advise_images
from netcli.autoconfig.request import Request
from netcli.autoconfig.survey import read_survey
from netcli.autoconfig.tables import advise_table
from netcli.autoconfig.tensors import advise_arrays, holds_arrays
from netcli.autoconfig.texts import advise_text
from netcli.autoconfig.timeline import find_timeline
from netcli.datasets.images.folders import is_image_source
from netcli.datasets.reading.files import suffix_of
from netcli.datasets.texts import is_text
from netcli.errors import InputError, input_error
from netcli.spec.sources import FileSource

PROSE = {"", ".md", ".rst", ".tex", ".text", ".html", ".py"}  # suffixes that seldom hold a table


def advise(request: Request) -> Draft:
    source = request.source
    if request.kind in ("table", "text"):
        _refuse(request.series_options, f"a {request.kind}")
    if isinstance(source, FileSource) and is_image_source(source.path):
        _refuse([*_options_for_rows(request), *["--kind"] * bool(request.kind)], "images")
        return advise_images(source.path)
    is_unexplained = not request.kind and not _options_for_rows(request)
    if request.kind == "text" or (is_unexplained and is_text(request.data())):
        _refuse(_options_for_rows(request), "a text")
        return advise_text(source, is_a_guess=not request.kind)
    if holds_arrays(source):
        _refuse([*request.series_options, *["--kind"] * bool(request.kind)], "arrays")
        return advise_arrays(request)
    try:
        survey = read_survey(request)
    except InputError as error:
        if is_unexplained and isinstance(source, FileSource) and suffix_of(source.path) in PROSE:
            hint = "this was read as a table; if it is a text to continue, add --kind text"
            raise InputError(replace(error.problems[0], help=hint)) from None
        raise
    if request.kind != "table" and (timeline := find_timeline(survey, request)):
        return advise_series(survey, timeline, request)
    return advise_table(survey, request)


def _options_for_rows(request: Request) -> list[str]:
    given = {"--target": request.targets, "--task": request.task}
    return [*filter(given.get, given), *request.series_options]


def _refuse(options: list[str], what: str) -> None:
    if options:
        raise input_error(f"{options[0]} does not apply to {what}", help=f"remove {options[0]}")
