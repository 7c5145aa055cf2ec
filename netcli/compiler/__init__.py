"""A program to a plan for a target: fused kernels, their order and their buffers."""

from netcli.compiler.plan import Plan, Target, make_plan

__all__ = ["Plan", "Target", "make_plan"]
