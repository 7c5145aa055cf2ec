"""`netcli init`: from some data to a config that suits it."""

from netcli.autoconfig.config_file import load_project, save
from netcli.autoconfig.draft import ColumnRole, Draft
from netcli.autoconfig.kinds import draft_config
from netcli.autoconfig.request import Request
from netcli.autoconfig.wide import with_wide_source

__all__ = [
    "ColumnRole",
    "Draft",
    "Request",
    "draft_config",
    "load_project",
    "save",
    "with_wide_source",
]
