"""Small real checkpoints, which between them hold every kind of encoder."""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from tests.support import ROOT, netcli

CONFIGS = {
    "table": """
        data:
          train: table.csv
          target: [kind, price]
          id: key
          inputs: {shop: [shop], title: [title]}
          columns:
            size: {type: number, scaling: quantile, bins: 3}
            mass: {type: number, scaling: robust}
            town: {type: category, embedding: 2}
            note: {type: text, buckets: 8, embedding: 2}
            title: {type: text, tokens: words}
        model:
          - {embedding: 2, from: title}
          - {flatten: {}, as: words}
          - {concat: {}, from: [x, shop, words], as: all}
          - head: {target: kind}
          - {head: {target: price}, from: all}
    """,
    "labels": """
        data: {train: bare.csv, target: [2, 3], task: multilabel}
        model: [head]
    """,
    "image": """
        data: {train: pictures, scale: {mean: 0.5, std: [1, 2, 3]}}
        model: [{conv2d: 2}, global_average_pool, head]
    """,
    "text": """
        data: {train: text.txt, context: 4}
        model: [{embedding: 3}, head]
    """,
    "series": """
        data:
          train: table.csv
          target: price
          features: [size]
          window: {length: 3, horizon: [1, 2], time: day, series: shop, known: [sold]}
          validation: 0.3
        model: [flatten, head]
    """,
    "generative": """
        data: {train: tensors.npy, scale: {mean: 0.5, std: 2}}
        model: [{dense: 2, as: code}, {dense: 4, as: copy}]
        loss: mean((copy - x) ** 2, axis=1)
        generate: {code: "random_normal([batch, 2])"}
    """,
}
DATA = {"labels": "bare.csv", "image": "pictures", "text": "text.txt", "generative": "tensors.npy"}
RELEASED = {"format_1": "data/penguins.csv", "format_2": "tests/training/format_2.csv"}
KINDS = [*CONFIGS, *RELEASED]


@dataclass(frozen=True)
class Specimen:
    path: Path
    commands: list[list]  # each lacks the checkpoint

    def parts(self):
        """Fresh copies of its `meta` and its other arrays."""
        with np.load(self.path, allow_pickle=False) as checkpoint:
            arrays = dict(checkpoint)
        return json.loads(str(arrays.pop("meta"))), arrays


def specimens(folder):
    _write_data(folder)
    found = {}
    for kind, data in RELEASED.items():
        commands = [["predict", ROOT / data], ["eval", "--data", ROOT / data]]
        found[kind] = Specimen(ROOT / f"tests/training/{kind}.npz", commands)
    for kind, text in CONFIGS.items():
        (config := folder / f"{kind}.yaml").write_text(text)
        settings = ["--set", "train.steps=1", "--set", "train.batch_size=16"]
        netcli("train", config, *settings, "--device", "reference", "--out", folder / kind)
        data = folder / DATA.get(kind, "table.csv")
        commands = {
            "text": [["generate", "--length", 3]],
            "series": [["predict", folder / "future.csv", "--history"]],
            "generative": [["generate", "-o", folder / "samples.png"], ["predict", data]],
        }.get(kind, [["predict", data]])
        commands += [["eval", "--data", data], ["eval"]]
        found[kind] = Specimen(folder / kind / "best.npz", commands)
    return found


def _write_data(folder):
    rows = ["key,day,shop,town,size,mass,sold,note,title,kind,price"] + [
        f"k{i},2024-01-{1 + i // 2:02},{'pq'[i % 2]},{'uvw'[i % 3]},{i % 5}.5,{i * i},"
        f"{i % 3 == 0},a b{i % 4},c d{i % 3},{'ab'[i // 2 % 2]},{i * 1.5}"
        for i in range(40)
    ]
    future = [row.rpartition(",")[0] + "," for row in rows[-4:]]
    (folder / "table.csv").write_text("\n".join(rows))
    (folder / "future.csv").write_text("\n".join(rows[:-4] + future))
    bare = (f"{i}.5,{i * i},{i % 2},{i // 2 % 2}" for i in range(20))
    (folder / "bare.csv").write_text("\n".join(bare))
    (folder / "text.txt").write_text("abcab\n" * 20)
    random = np.random.default_rng(0)
    np.save(folder / "tensors.npy", random.random((20, 4), np.float32))
    for number in range(12):
        (path := folder / f"pictures/{'ab'[number % 2]}").mkdir(parents=True, exist_ok=True)
        Image.fromarray(random.integers(256, size=(4, 4, 3), dtype="u1")).save(
            path / f"{number}.png"
        )
