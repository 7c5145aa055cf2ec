from dataclasses import replace

import pytest

from netcli.metrics import METRICS
from netcli.metrics.conformance import check_metric


@pytest.mark.parametrize("name", list(METRICS))
def test_a_metric_gives_the_values_of_its_samples(name):
    check_metric(METRICS[name].function)


def test_a_wrong_sample_fails_the_check(monkeypatch):
    (sample,) = (declared := METRICS["mae"]).samples
    monkeypatch.setitem(METRICS, "mae", replace(declared, samples=(sample._replace(value=1.76),)))
    with pytest.raises(AssertionError, match="mae"):
        check_metric(declared.function)
