"""Downloads models and weights from the Hugging Face hub into `huggingface_hub`'s cache."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast
from urllib.parse import quote, unquote

from netcli.errors import Place, input_error
from netcli.system.extras import from_extra
from netcli.system.progress import ProgressBar

SCHEME = "hf://"
_NAME = r"\w[\w.-]*"  # never `..`, so a file stays inside the cache
_SPECIAL_REF = rf"refs/pr/\d+|refs/convert/{_NAME}"  # any other revision writes `/` as `%2F`
_REVISION_PART = r"[^\x00-\x20./\\:][^\x00-\x20/\\:]*"  # also used as a folder name in the cache
_ADDRESS = re.compile(
    rf"{SCHEME}(?:models/)?(?!(?:models|datasets|spaces|kernels|buckets)/)({_NAME}/{_NAME})"
    rf"(?:@({_SPECIAL_REF}|(?!refs/)[^/]+))?/((?:{_NAME}/)*{_NAME}\.safetensors)",
    re.ASCII,
)
_MODEL = re.compile(rf"(?:{SCHEME})?((?:{_NAME}/)?{_NAME})(?:@({_SPECIAL_REF}|{_NAME}))?", re.ASCII)


@dataclass(frozen=True)
class HubModel:
    repository: str
    revision: str | None

    @staticmethod
    def parse(name: str) -> "HubModel | None":
        """Read `OWNER/MODEL`, with any `@REVISION`. Return None for any other name."""
        return HubModel(parts[1], parts[2]) if (parts := _MODEL.fullmatch(name)) else None

    def fetch(self, patterns: Sequence[str], named_at: Place | None) -> Path:
        """Download the files that match, and return their folder, which is named by its commit."""
        with from_extra("hub", "fetching a model from the Hugging Face hub", named_at):
            from huggingface_hub import snapshot_download
        with _explained(self.repository, self.repository, "a folder that holds it", named_at):
            folder = snapshot_download(
                self.repository,
                revision=self.revision,
                allow_patterns=[*patterns],
                tqdm_class=cast(Any, ProgressBar),
            )
        return Path(folder)


@dataclass(frozen=True)
class HubFile:
    repository: str
    revision: str | None
    file: str

    @staticmethod
    def parse(address: str) -> "HubFile | None":
        """Read a model's `hf://` address as `huggingface_hub` does. Return None for any other."""
        if not (parts := _ADDRESS.fullmatch(address)):
            return None
        repository, quoted, file = parts.groups()
        revision = quoted and unquote(quoted)
        if revision and not all(re.fullmatch(_REVISION_PART, x) for x in revision.split("/")):
            return None
        return HubFile(repository, revision, file)

    def __str__(self) -> str:
        if not (revision := self.revision):
            return f"{SCHEME}{self.repository}/{self.file}"
        if not re.fullmatch(_SPECIAL_REF, revision, re.ASCII):
            revision = quote(revision, safe="")
        return f"{SCHEME}{self.repository}@{revision}/{self.file}"

    def fetch(self, named_at: Place | None) -> Path:
        """Download the file and return its path. Offline, return a cached copy if there is one."""
        with from_extra("hub", "fetching weights from the Hugging Face hub", named_at):
            from huggingface_hub import hf_hub_download
        with _explained(str(self), self.repository, "a copy of the file in `path`", named_at):
            return Path(hf_hub_download(self.repository, self.file, revision=self.revision))


@contextmanager
def _explained(what: str, repository: str, copy: str, place: Place | None) -> Iterator[None]:
    """Report a failed download of `what`. `copy` is what the user could name offline."""
    try:
        yield
    except Exception as error:  # its HTTP library, and so the kind of error, varies by release
        cause, hint = _explain(error, repository, copy)
        raise input_error(f"cannot fetch {what}: {cause}", place, help=hint) from None


def _explain(error: BaseException, repository: str, copy: str) -> tuple[str, str]:
    """Return the cause of a failed download, and a hint."""
    from huggingface_hub import errors

    # The library reports most HTTP errors as a miss in its cache, caused by the real error.
    if is_cache_miss := isinstance(error, errors.LocalEntryNotFoundError):
        error = error.__cause__ or error
    status = getattr(getattr(error, "response", None), "status_code", 0)
    match error:
        case errors.GatedRepoError():  # a subclass of RepositoryNotFoundError
            hint = (
                f"request access at https://huggingface.co/{repository}, "
                "and set HF_TOKEN to a token of the account that is granted it"
            )
            return "the model is gated, and you have no access to it", hint
        case errors.DisabledRepoError():
            return "the hub has disabled the model", "choose another model"
        case errors.RepositoryNotFoundError():
            cause = f"the hub has no model {repository} that is open to you"
            return cause, "check its name; for a private model, set HF_TOKEN"
        case errors.RevisionNotFoundError():
            hint = "name a branch, a tag, a commit or refs/pr/N; write `/` in a name as `%2F`"
            return "the model has no such revision", hint
        case errors.EntryNotFoundError() if not is_cache_miss:
            return "the model has no such file", "its page on the hub lists its files"
    if status:
        return _explain_status(status)
    if is_cache_miss:
        hint = f"connect and unset HF_HUB_OFFLINE, or name {copy}"
        return "the hub cannot be reached, and its cache here has no copy", hint
    return str(error).strip().partition("\n")[0], "check the address, and try again"


def _explain_status(status: int) -> tuple[str, str]:
    """Return what an HTTP error from the hub, a mirror or a proxy means, and a hint."""
    answer = f"answered with status {status}"
    if status == 429:
        hint = "wait a few minutes and try again; with HF_TOKEN set, the limit is higher"
        return f"the hub {answer}: you have reached its rate limit", hint
    if status == 401:
        return f"the hub {answer}: the token is missing or invalid", "set HF_TOKEN to a valid token"
    if status == 403:
        hint = (
            "check that HF_TOKEN may read this model, as a fine-grained token needs a permission "
            "for gated ones, and that any mirror or proxy allows it"
        )
        return f"the hub {answer}: access is forbidden", hint
    if status >= 500:
        return f"the hub cannot be reached: its server {answer}", "try again later"
    return f"the hub {answer}", "check the address"
