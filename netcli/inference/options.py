"""The options that `netcli predict`, `Model.predict` and `netcli serve` share."""

from dataclasses import dataclass
from numbers import Real

from netcli.errors import input_error
from netcli.evaluation.decisions import Costs


@dataclass(frozen=True)
class PredictOptions:
    threshold: float | None = None
    costs: Costs | None = None
    interval: float | None = None
    explain: bool = False
    history: bool = False

    def __post_init__(self) -> None:
        threshold, interval = self.threshold, self.interval
        if threshold is not None and not (isinstance(threshold, Real) and 0 <= threshold <= 1):
            raise input_error(f"`threshold` must be from 0 to 1, but is {threshold!r}")
        if interval is not None and not (isinstance(interval, Real) and 0 < interval < 1):
            message = f"`interval` must be between 0 and 1, such as 0.9, but is {interval!r}"
            raise input_error(message)


PLAIN = PredictOptions()
