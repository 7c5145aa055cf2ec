"""Both exports read dates and times as `predict` does."""

import io
import subprocess
import sys
from datetime import UTC, datetime, timedelta, timezone
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pytest

from tests.export.support import (
    assert_both_match,
    assert_matches,
    predicted,
    python,
    train,
    write_table,
)

MOMENTS = [datetime(2023, 1, 1, tzinfo=UTC) + timedelta(hours=61 * at) for at in range(150)]


def train_on(columns):
    columns = columns | {"y": np.random.default_rng(0).normal(size=len(MOMENTS))}
    train({"data": {"train": write_table("rows.csv", columns), "target": "y"}, "model": ["head"]})


@pytest.mark.parametrize("zone", [ZoneInfo("Europe/Berlin"), timezone(timedelta(hours=-5)), None])
def test_offsets_and_times_of_day(zone):
    when = [x.astimezone(zone) if zone else x.replace(tzinfo=None) for x in MOMENTS]
    train_on({"when": when, "clock": [f"{x:%H.%M.%S}" for x in MOMENTS]})
    new = {
        "when": [
            *["2023-12-31T23:30:00Z", "2024-01-01 01:00+09:00", "2024-03-01T01:00:00.5Z"],
            *["2024-06-30 21:30-05:30", "2024-07-01 12:00", "2024-07-01", "unknown", "0000-00-00"],
        ],
        "clock": ["00:00", "6:30", "23:59:59", "12:00:00.5", "", "TBD", "18:00", "NA"],
    }
    assert_both_match(new, predicted(write_table("new.csv", new)))


def test_python_takes_zoned_timestamps():
    train_on({"when": [x.astimezone(ZoneInfo("America/New_York")) for x in MOMENTS]})
    frame = pd.DataFrame({"when": pd.DatetimeIndex(MOMENTS).tz_convert("Asia/Tokyo")})
    assert_matches(python()(frame), predicted("rows.csv"))


def test_the_script_reads_a_large_file_in_its_own_order():
    train_on({"day": [f"{x:%d/%m/%Y}" for x in MOMENTS]})
    new = {"day": ["02/01/2023"] * 1100 + ["02/25/2023"], "note": ["a" * 9000] * 1101}
    expected = predicted(write_table("iso.csv", {"day": ["2023-02-01"] * 1100 + ["2023-02-25"]}))
    assert_matches(python()(new), expected)
    command = [sys.executable, "model.py", write_table("new.csv", new)]
    output = subprocess.run(command, capture_output=True, check=True).stdout
    assert_matches({"prediction": pd.read_csv(io.BytesIO(output)).prediction.to_numpy()}, expected)
