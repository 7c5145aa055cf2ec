"""Both exports read a text's n-grams as `predict` does."""

import json
import re
from collections import Counter
from itertools import pairwise

import numpy as np

from tests.export.support import Onnx, assert_matches, predicted, python, train, write_table

TEXTS = [f"Parcel {at} came {['late 👎', 'today! 非常好'][at % 2]}" for at in range(24)]


def encoded(text, port):
    """What docs/export.md tells the caller to do."""
    words = re.findall(port["pattern"], text.lower())[: port["length"]]
    found = Counter(words) + Counter(map(" ".join, pairwise(words)))
    for three in zip(words, words[1:], words[2:], strict=False):
        found[" ".join(three)] += all(re.match(port["unspaced"], word) for word in three)
    for word in (f" {word} " for word in words if len(word) > 1):
        found.update("." + word[i : i + n] for n in range(2, 6) for i in range(len(word) - n + 1))
    frequencies, weights = dict(zip(port["vocabulary"], port["frequencies"], strict=True)), {}
    for name, count in (+found).items():
        idf = 1 + np.log((1 + port["documents"]) / (1 + frequencies.get(name, 0)))
        weights[name] = (1 + np.log(count)) * idf * port["character_weight"] ** (name[0] == ".")
    row, norm = np.zeros((2, port["shape"][-1] // 2)), np.linalg.norm([*weights.values()])
    for at, name in enumerate(weights.keys() & frequencies.keys()):
        row[:, at] = 1 + port["vocabulary"].index(name), weights[name] / norm
    return row.ravel()


def test_the_metadata_is_enough_to_weigh_a_text():
    path = write_table("rows.csv", {"review": TEXTS, "y": np.arange(24) % 2})
    train({"data": {"train": path, "target": "y"}, "model": ["head"]})
    new = [*TEXTS[:2], "A parcel, a PARCEL: 非常不好", "zzz"]
    expected = predicted(write_table("new.csv", {"review": new}))
    assert_matches(python()(new), expected)
    (port,) = json.loads((onnx := Onnx()).metadata["inputs"])
    assert_matches(onnx({"review": [encoded(text, port) for text in new]}), expected)


def test_a_text_that_is_known_ahead_of_a_window():
    is_late = np.random.default_rng(0).random(120) < 0.5
    notes = [TEXTS[int(not late)] for late in is_late]
    path = write_table("rows.csv", {"note": notes, "y": 10 + 5.0 * is_late})
    data = {"train": path, "target": "y", "columns": {"note": "text"}}
    train(
        {"data": data | {"window": {"length": 3, "known": ["note"]}}, "model": ["flatten", "head"]}
    )
    past = (10 + 5.0 * is_late[-4:-1]).tolist()
    expected = predicted(write_table("new.csv", {"note": notes[-4:], "y": [*past, None]}))
    assert_matches(python()({"note": [notes[-4:]], "y": [past]}), expected)
    onnx = Onnx()
    ports = {x["name"]: x for x in json.loads(onnx.metadata["inputs"])}
    rows = [encoded(note, ports["note"]) for note in notes[-4:]]
    assert_matches(onnx({"note": [rows], "y": [past]}), expected)
