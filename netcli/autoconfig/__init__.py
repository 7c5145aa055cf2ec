"""From a look at some data to a config that suits it."""

from netcli.autoconfig.advising import advise
from netcli.autoconfig.draft import Draft, Finding
from netcli.autoconfig.request import Request
from netcli.autoconfig.saving import save, try_out

__all__ = ["Draft", "Finding", "Request", "advise", "save", "try_out"]
