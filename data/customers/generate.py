"""Writes the made-up customer tables beside this file."""

import csv
from pathlib import Path

import numpy as np

PLANS = {"basic": (20, 0.7), "plus": (45, 0.0), "pro": (80, -0.6), "family": (60, -1.8)}
REGIONS = "north", "south", "east", "west"


def write(name: str, first: int, count: int, plans: list[str]) -> None:
    random = np.random.default_rng(first)
    plan, months = random.choice(plans, count), random.integers(1, 73, count)
    price, pull = np.array([PLANS[each] for each in plan]).T
    calls, is_automatic = random.poisson(1.5, count), random.random(count) < 0.6
    hours = random.lognormal(2.5, 0.7, count).round(1)
    odds = pull + 2.5 * np.exp(-months / 12) + 0.35 * calls * (1 + (months < 18))
    odds += 1.5 * (hours < 6) - 0.9 * is_automatic - 2.9
    columns = {
        "customer": [f"C{number:05}" for number in range(first, first + count)],
        "months": months,
        "plan": plan,
        "bill": (price * random.lognormal(0, 0.15, count)).round(2),
        "hours": np.where(random.random(count) < 0.03, "", hours.astype(str)),
        "calls": calls,
        "autopay": np.where(is_automatic, "yes", "no"),
        "region": random.choice(REGIONS, count),
        "churned": np.where(random.logistic(size=count) < 1.4 * odds, "yes", "no"),
    }
    with Path(__file__).with_name(name).open("w", newline="") as file:
        rows = [list(columns), *zip(*columns.values(), strict=True)]
        csv.writer(file, lineterminator="\n").writerows(rows)


if __name__ == "__main__":
    write("may.csv", 1, 3000, ["basic", "plus", "pro"])
    write("june.csv", 3001, 1000, [*PLANS])
