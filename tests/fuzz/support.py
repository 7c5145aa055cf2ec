"""What the fuzz tests share."""

import os

from hypothesis import HealthCheck, settings


def campaign(examples: int):
    """Seeded settings. NETCLI_TEST_FUZZ=N runs N times as many examples."""
    return settings(
        max_examples=examples * int(os.environ.get("NETCLI_TEST_FUZZ", "1")),
        derandomize=True,
        database=None,
        deadline=None,
        suppress_health_check=[HealthCheck.too_slow],
    )
