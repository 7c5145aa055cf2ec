"""Parses a YAML config into a typed spec with source positions."""

from netcli.spec.config import Spec
from netcli.spec.loading import Config, load_config, parse_source_argument, restore_config

__all__ = ["Config", "Spec", "load_config", "parse_source_argument", "restore_config"]
