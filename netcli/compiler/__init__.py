"""Compiles a program to a plan for a target: fused kernels, their order and their buffers."""

from netcli.compiler.plan import Plan, Target, make_plan
from netcli.compiler.planner import Planner

__all__ = ["Plan", "Planner", "Target", "make_plan"]
