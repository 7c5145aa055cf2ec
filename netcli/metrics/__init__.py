"""Metrics, each declared once with `@metric`. They are computed in float64 and the user's units."""

from netcli.metrics import classification as classification  # these register their metrics
from netcli.metrics import forecasting as forecasting
from netcli.metrics import regression as regression
from netcli.metrics.metric import METRICS, Metric, MetricTotals, find_metric

__all__ = ["METRICS", "Metric", "MetricTotals", "find_metric"]
