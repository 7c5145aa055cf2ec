"""Published models: their files, and their architectures in netcli's own layers."""

from netcli.pretrained import families as families  # registers them
