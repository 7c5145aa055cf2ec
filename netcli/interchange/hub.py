"""Weights on the Hugging Face hub, fetched into its library's own cache."""

import re
from dataclasses import dataclass
from pathlib import Path

from netcli.errors import Place, input_error
from netcli.extras import from_extra

SCHEME = "hf://"
_NAME = r"\w[\w.-]*"  # never `..`, so a file stays inside the cache
_ADDRESS = re.compile(
    rf"{SCHEME}({_NAME}/{_NAME})(?:@({_NAME}))?/((?:{_NAME}/)*{_NAME}\.safetensors)", re.ASCII
)


@dataclass(frozen=True)
class HubFile:
    repository: str
    revision: str | None
    file: str

    @staticmethod
    def parse(address: str) -> "HubFile | None":
        parts = _ADDRESS.fullmatch(address)
        return HubFile(*parts.groups()) if parts else None

    def __str__(self) -> str:
        revision = f"@{self.revision}" if self.revision else ""
        return f"{SCHEME}{self.repository}{revision}/{self.file}"

    def fetch(self, named_at: Place | None) -> Path:
        """Without a connection, a copy that was fetched before will do."""
        with from_extra("hub", "fetching weights from the Hugging Face hub", named_at):
            from huggingface_hub import errors, hf_hub_download
        try:
            return Path(hf_hub_download(self.repository, self.file, revision=self.revision))
        except errors.LocalEntryNotFoundError as error:
            cause = "the hub cannot be reached, and its cache here has no copy"
            cure = "connect and unset HF_HUB_OFFLINE, or name a copy of the file in `path`"
            # The library reports a mirror's or a proxy's refusal in the same way.
            status = getattr(getattr(error.__cause__, "response", None), "status_code", 0)
            if 400 <= status < 500:
                cause, cure = f"the hub answered with status {status}", "check the address"
        except errors.RepositoryNotFoundError:
            cause = f"the hub has no model {self.repository} that is open to you"
            cure = "check its name; for a private or gated model, set HF_TOKEN"
        except errors.RevisionNotFoundError:
            cause, cure = "the model has no such revision", "name a branch, a tag or a commit"
        except errors.EntryNotFoundError:
            cause, cure = "the model has no such file", "its page on the hub lists its files"
        except Exception as error:  # its HTTP library, and so the kind of error, varies by release
            cause, cure = str(error).strip().partition("\n")[0], "check the address, and try again"
        raise input_error(f"cannot fetch {self}: {cause}", named_at, help=cure)
