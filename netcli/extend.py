"""What a plugin needs to add an op, a layer, a column type or a metric. See `docs/extending.md`."""

from netcli.encoders.columns.number import NumberEncoder, NumberOptions
from netcli.encoders.conformance import check_encoder
from netcli.encoders.encoder import ColumnOptions, Encoder, encoder
from netcli.encoders.ports import Features, Ports
from netcli.encoders.warnings import DataWarning, Decision
from netcli.errors import input_error
from netcli.graph.samples import Sample, between, distinct, integers, nonzero, normal, positive
from netcli.metrics.conformance import check_metric
from netcli.metrics.metric import metric
from netcli.nn.declare import Doc, layer
from netcli.nn.scope import Scope
from netcli.ops.declare import composite, elementwise
from netcli.readers.column import Column

__all__ = [
    "Column",
    "ColumnOptions",
    "DataWarning",
    "Decision",
    "Doc",
    "Encoder",
    "Features",
    "NumberEncoder",
    "NumberOptions",
    "Ports",
    "Sample",
    "Scope",
    "between",
    "check_encoder",
    "check_metric",
    "composite",
    "distinct",
    "elementwise",
    "encoder",
    "input_error",
    "integers",
    "layer",
    "metric",
    "nonzero",
    "normal",
    "positive",
]
