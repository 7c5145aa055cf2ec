"""Draw the made-up shops in sales.csv.gz. Run it from this folder."""

import gzip
from datetime import date, timedelta

import numpy as np

FIRST, LAST, DAYS_AHEAD = date(2022, 6, 1), date(2024, 12, 17), 14
HOLIDAYS = {(1, 1), (5, 1), (8, 15), (10, 3), (11, 1), (12, 25), (12, 26)}
WEEKS = {  # from Monday, and then on a holiday
    "mall": [0.8, 0.8, 0.85, 0.9, 1.1, 1.5, 1.05, 1.6],
    "office": [1.2, 1.25, 1.25, 1.2, 1.1, 0.6, 0.4, 0.3],
}
LEVELS = np.geomspace(5, 50_000, 24)


def main() -> None:
    random = np.random.default_rng(0)
    days = [FIRST + timedelta(x) for x in range((LAST - FIRST).days + 1 + DAYS_AHEAD)]
    with gzip.GzipFile("sales.csv.gz", "wb", mtime=0) as packed:
        lines = ["date,shop,site,holiday,promotion,sales"]
        for number, level in enumerate(random.permutation(LEVELS), 1):
            site, growth = random.choice(list(WEEKS)), random.normal(0.05, 0.1)
            drift = np.cumsum(random.normal(0, 0.006, len(days)))
            opened = len(days) - DAYS_AHEAD - 20 if number == len(LEVELS) else 0
            for at, day in [*enumerate(days)][opened:]:
                holiday, promotion = (day.month, day.day) in HOLIDAYS, random.random() < 0.08
                mean = level * WEEKS[site][7 if holiday else day.weekday()] * (1 + 0.4 * promotion)
                year = 0.15 * np.cos(2 * np.pi * (day.timetuple().tm_yday - 350) / 365)
                mean *= np.exp(growth * at / 365 + drift[at] + year + random.normal(0, 0.05))
                sales = random.poisson(mean) if day <= LAST else ""
                if day >= LAST or random.random() > 0.005:  # a few days went unrecorded
                    lines.append(f"{day},shop {number},{site},{holiday:d},{promotion:d},{sales}")
        packed.write("\n".join([*lines, ""]).encode())


if __name__ == "__main__":
    main()
