"""Detecting what kind of data a source holds, and drafting a config for that kind."""

from dataclasses import replace

from netcli.autoconfig import pretrained_data
from netcli.autoconfig.arrays import draft_for_arrays, holds_arrays
from netcli.autoconfig.draft import HELD_OUT, Draft
from netcli.autoconfig.images import draft_for_images
from netcli.autoconfig.language_models import draft_for_language_model, is_conversations
from netcli.autoconfig.profile import TableProfile, profile_table
from netcli.autoconfig.request import Request
from netcli.autoconfig.segmentation import draft_for_masks
from netcli.autoconfig.series import draft_for_series
from netcli.autoconfig.tables import draft_for_table
from netcli.autoconfig.texts import draft_for_text
from netcli.autoconfig.timeline import find_timeline
from netcli.data.kinds import Text
from netcli.data.sources.folders import resolve_folders
from netcli.errors import InputError, Place, input_error
from netcli.readers.conversations import FORM_HINT, has_conversation_keys
from netcli.readers.files import suffix_of
from netcli.readers.folders import is_image_source
from netcli.readers.table_folders import is_joined_source
from netcli.readers.text_folders import is_text_folder
from netcli.spec.sources import FileSource, PairSource, paths_of

PROSE = {"", ".md", ".rst", ".tex", ".text", ".html", ".py"}  # suffixes that seldom hold a table


PRETRAINED_NOTE = "For {}, --pretrained usually does better. It downloads a published model."


def draft_config(request: Request) -> Draft:
    draft = _draft(request)
    if request.pretrained or not (use := draft.pretrained_use):
        return draft
    return replace(draft, notes=[*draft.notes, PRETRAINED_NOTE.format(use)])


def _draft(request: Request) -> Draft:
    source, pretrained = request.source, ["--pretrained"] * bool(request.pretrained)
    if request.kind in ("table", "text"):
        _reject(request.series_options, f"a {request.kind}")
    is_joined = isinstance(source, FileSource) and is_joined_source(source.path)
    if isinstance(source, FileSource) and not is_joined and is_text_folder(source.path):
        return _draft_for_text_folder(request)
    if not is_joined and any(map(is_image_source, paths_of(source).values())):
        _reject([*_options_for_rows(request), *["--kind"] * bool(request.kind)], "images")
        data, _ = resolve_folders(request.data())
        has_masks = isinstance(data.train, PairSource) and data.train.targets
        if has_masks:
            _reject(pretrained, "segmentation")
            return draft_for_masks(data)
        if pretrained:
            return pretrained_data.draft_for_images(data, request)
        return replace(draft_for_images(data), pretrained_use="images")
    is_unexplained = not request.kind and not _options_for_rows(request)
    if request.kind == "text" or (is_unexplained and Text().accepts(request.data())):
        _reject(_options_for_rows(request), "a text")
        if pretrained:
            return draft_for_language_model(request)
        return replace(
            draft_for_text(source, is_a_guess=not request.kind), pretrained_use="English"
        )
    is_chat = not (request.kind or request.targets or request.task) and is_conversations(source)
    if is_chat and pretrained:
        _reject(_options_for_rows(request), "conversations")
        return draft_for_language_model(request)
    if holds_arrays(source):
        _reject(pretrained, "arrays")
        others = {"--kind": request.kind, "--group": request.group}
        _reject([*request.series_options, *(x for x in others if others[x] is not None)], "arrays")
        return draft_for_arrays(request)
    try:
        table = profile_table(request)
    except InputError as error:
        if is_chat:
            hint = "to teach these conversations to a language model, add --pretrained"
            raise InputError(replace(error.problems[0], help=hint)) from None
        may_be_prose = isinstance(source, FileSource) and suffix_of(source.path) in PROSE
        if is_unexplained and may_be_prose and not is_joined:
            hint = "this was read as a table; if it is a text to continue, add --kind text"
            raise InputError(replace(error.problems[0], help=hint)) from None
        raise
    _reject(pretrained * request.asks_for_series, "a series")
    may_be_series = request.asks_for_series or (request.kind is None and request.group is None)
    if may_be_series and not pretrained and (timeline := find_timeline(table, request)):
        return draft_for_series(table, timeline, request)
    draft = _draft_for_table(table, request)
    return replace(draft, pretrained_use="conversations") if is_chat else draft


def _draft_for_table(table: TableProfile, request: Request) -> Draft:
    if request.pretrained:
        if not request.targets and (len(table.columns) < 2 or has_conversation_keys(table.columns)):
            message = "a language model learns from a .txt file, or conversations in JSON Lines"
            hint = f"to predict a column, name its --target; for conversations, {FORM_HINT}"
            raise input_error(message, Place(table.file), help=hint)
        return pretrained_data.draft_for_table(table, request)
    draft = draft_for_table(table, request)
    types = {each.type for each in draft.columns if each.role == "input"}
    return replace(
        draft,
        pretrained_use=next((x for x in ("images", "text") if x.removesuffix("s") in types), ""),
    )


def _draft_for_text_folder(request: Request) -> Draft:
    """Draft the table that the folder is read as, from its training split if it has splits."""
    others = {"--kind": request.kind not in (None, "table"), "--group": request.group is not None}
    _reject([*request.series_options, *filter(others.get, others)], "a folder of texts")
    if request.targets not in ((), ("class",), (-1,)):
        _reject(["--target"], "a folder of texts, whose classes are its folders")
    data, _ = resolve_folders(request.data())
    request = replace(request, source=data.train, targets=("class",))
    draft = _draft_for_table(profile_table(request), request)
    return replace(
        draft,
        title="Tells which folder a text belongs in.",
        data=[each for each in draft.data if each.key != HELD_OUT.key or not data.test],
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
