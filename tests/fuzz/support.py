"""What every fuzz test shares."""

import os

from hypothesis import HealthCheck, settings


def campaign(examples: int):
    """Seeded, so that every run tries the same examples. NETCLI_TEST_FUZZ multiplies them."""
    return settings(
        max_examples=examples * int(os.environ.get("NETCLI_TEST_FUZZ", "1")),
        derandomize=True,
        database=None,
        deadline=None,
        suppress_health_check=list(HealthCheck),
    )
