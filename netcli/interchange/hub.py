"""Downloads weights from the Hugging Face hub into `huggingface_hub`'s cache."""

import re
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote, unquote

from netcli.errors import Place, input_error
from netcli.system.extras import from_extra

SCHEME = "hf://"
_NAME = r"\w[\w.-]*"  # never `..`, so a file stays inside the cache
_SPECIAL_REF = rf"refs/pr/\d+|refs/convert/{_NAME}"  # any other revision writes `/` as `%2F`
_REVISION_PART = r"[^\x00-\x20./\\:][^\x00-\x20/\\:]*"  # also used as a folder name in the cache
_ADDRESS = re.compile(
    rf"{SCHEME}(?:models/)?(?!(?:models|datasets|spaces|kernels|buckets)/)({_NAME}/{_NAME})"
    rf"(?:@({_SPECIAL_REF}|(?!refs/)[^/]+))?/((?:{_NAME}/)*{_NAME}\.safetensors)",
    re.ASCII,
)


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
        try:
            return Path(hf_hub_download(self.repository, self.file, revision=self.revision))
        except Exception as error:  # its HTTP library, and so the kind of error, varies by release
            cause, hint = self._explain(error)
        raise input_error(f"cannot fetch {self}: {cause}", named_at, help=hint)

    def _explain(self, error: BaseException) -> tuple[str, str]:
        """Return the cause of a failed download, and a hint."""
        from huggingface_hub import errors

        # The library reports most HTTP errors as a miss in its cache, caused by the real error.
        if is_cache_miss := isinstance(error, errors.LocalEntryNotFoundError):
            error = error.__cause__ or error
        status = getattr(getattr(error, "response", None), "status_code", 0)
        match error:
            case errors.GatedRepoError():  # a subclass of RepositoryNotFoundError
                hint = (
                    f"request access at https://huggingface.co/{self.repository}, "
                    "and set HF_TOKEN to a token of the account that is granted it"
                )
                return "the model is gated, and you have no access to it", hint
            case errors.DisabledRepoError():
                return "the hub has disabled the model", "choose another model"
            case errors.RepositoryNotFoundError():
                cause = f"the hub has no model {self.repository} that is open to you"
                return cause, "check its name; for a private model, set HF_TOKEN"
            case errors.RevisionNotFoundError():
                hint = "name a branch, a tag, a commit or refs/pr/N; write `/` in a name as `%2F`"
                return "the model has no such revision", hint
            case errors.EntryNotFoundError() if not is_cache_miss:
                return "the model has no such file", "its page on the hub lists its files"
        if status:
            return _explain_status(status)
        if is_cache_miss:
            hint = "connect and unset HF_HUB_OFFLINE, or name a copy of the file in `path`"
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
