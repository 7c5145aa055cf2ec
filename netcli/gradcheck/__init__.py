"""Checks a backend's gradients against central differences, and its kernels against NumPy."""

from netcli.gradcheck.cases import Case, cases_of
from netcli.gradcheck.check import Result, Settings, check_cases

__all__ = ["Case", "Result", "Settings", "cases_of", "check_cases"]
