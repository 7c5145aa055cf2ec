"""Tables whose targets are noise to any model of new data, which a careless split would hide."""

import numpy as np

from tests.export.support import write_table

DAYS = np.arange("2022-01-01", "2024-01-01", dtype="M8[D]")


def features(random, rows, width=6):
    return {f"f{at}": random.normal(size=rows).round(3) for at in range(width)}


def flips(random, rows):
    return random.choice(["no", "yes"], rows)


def take(columns, rows):
    return {name: np.asarray(cells)[rows] for name, cells in columns.items()}


def repeated(random, columns, times=5):
    return take(columns, random.permutation(len(columns["y"]) * times) % len(columns["y"]))


def independent(random, rows=600):
    return features(random, rows) | {"y": flips(random, rows)}


def copies(random):
    return repeated(random, independent(random, 300))


def copies_of_coarse_rows(random):
    columns = {f"f{at}": random.integers(2, size=300) for at in range(8)}
    return repeated(random, columns | {"y": flips(random, 300)})


def copies_of_texts(random):
    words = [f"w{number}" for number in range(500)]
    texts = [" ".join(random.choice(words, 8)) for _ in range(300)]
    return repeated(random, {"review": texts, "y": flips(random, 300)})


def entities(random, name="patient_id", count=200, size=10, spell=int):
    whose = random.permutation(count * size) % count
    own = take(independent(random, count), whose)
    visits = {x: (own[x] + random.normal(0, 0.05, len(whose))).round(3) for x in own if x != "y"}
    return {name: list(map(spell, whose))} | visits | {"y": own["y"]}


def unnamed_entities(random):
    return entities(random, "hogar", 400, 4, lambda number: f"{number * 7919 % 9973:x}")


def drifting_level(random, rows=1500):
    day = random.integers(len(DAYS), size=rows)
    by_month = np.resize(["no", "yes"], 25)[random.permutation(25)]
    return {"day": DAYS[day]} | features(random, rows) | {"y": by_month[day // 30]}


def sampled_index(random):
    columns = independent(random)
    index = np.sort(random.choice(5000, 600, replace=False))
    return take({"": index} | columns | {"y": np.sort(columns["y"])}, random.permutation(600))


def near_copy(random):
    columns = independent(random)
    is_yes = (columns["y"] == "yes") != (random.random(600) < 0.03)
    return {"status": np.where(is_yes, "closed", "open")} | columns


def filled_for_one_class(random):
    columns = independent(random)
    return {"refund": np.where(columns["y"] == "yes", columns["f0"].astype(str), "")} | columns


def written(layout, seed=0, **options):
    return write_table("rows.csv", layout(np.random.default_rng(seed), **options))
