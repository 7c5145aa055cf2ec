"""The workloads that are timed. Each mirrors the config of its name in `benchmarks/models`."""

from benchmarks.suites.deep import DEEP
from benchmarks.suites.general import GENERAL
from benchmarks.suites.large import LARGE
from benchmarks.suites.yardsticks import YARDSTICKS

SUITES = {"yardsticks": YARDSTICKS, "large": LARGE, "general": GENERAL, "deep": DEEP}
WORKLOADS = {workload.name: workload for suite in SUITES.values() for workload in suite}
