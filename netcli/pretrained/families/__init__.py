"""The architectures, one file for each family."""

from netcli.pretrained.families import bert, gpt2, llama, resnet, vit

__all__ = ["bert", "gpt2", "llama", "resnet", "vit"]
