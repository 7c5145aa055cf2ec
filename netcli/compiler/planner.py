"""Caches plans, since a program is planned first to estimate its memory and again to compile it."""

from weakref import WeakKeyDictionary

from netcli.compiler.plan import Plan, Target, make_plan
from netcli.graph import Program, index
from netcli.graph.context import collector_paused


class Planner:
    def __init__(self, target: Target) -> None:
        self._target = target
        self._plans: WeakKeyDictionary[Program, Plan] = WeakKeyDictionary()

    def __call__(self, program: Program) -> Plan:
        if program not in self._plans:
            with collector_paused():
                self._plans[program] = make_plan(program, self._target)
            index.clear_caches()
        return self._plans[program]
