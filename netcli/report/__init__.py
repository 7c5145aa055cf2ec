"""The HTML report: collect data about runs, and render it as a page."""

from netcli.report.collector import collect_report_data
from netcli.report.data import ReportData
from netcli.report.page import is_report, page
from netcli.report.runs import load_runs

__all__ = ["ReportData", "collect_report_data", "is_report", "load_runs", "page"]
