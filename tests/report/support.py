"""Helpers that train small runs and parse their report pages."""

import csv
from html.parser import HTMLParser
from pathlib import Path

import numpy as np

from netcli.backends import load_backend
from netcli.report import collect_report_data, load_runs
from tests.support import config_file, netcli, netcli_json

REFERENCE = ["--device", "reference"]
# As classes, and as the names of columns.
HOSTILE = [
    "</script><script>document.title='ran'</script>",
    '"><img src=x onerror=alert(1)>',
    "$x^$",
    "_hidden",
    "企鵝 &amp; ペンギン",
    "</style>" + "W" * 90,
]


def write_table(columns, name="rows.csv"):
    with Path(name).open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([columns, *zip(*columns.values(), strict=True)])


def trained(config, *arguments, out="run"):
    path = config if isinstance(config, Path) else config_file(config)
    return netcli_json("train", path, "--out", out, *REFERENCE, *arguments)


def hostile_run(out="run", *arguments):
    random = np.random.default_rng(0)
    columns = {name: random.choice(HOSTILE, 120) for name in HOSTILE}
    write_table({"id": [f"<b>{n}" for n in range(120)], **columns, "<y>": HOSTILE * 20})
    config = "data: {train: rows.csv, target: <y>, id: id, test: 0.3}\ntrain: {epochs: 3}"
    trained(config, *arguments, out=out)


def report_data(path="run"):
    (run,) = load_runs([Path(path)])
    return collect_report_data(run, load_backend("reference"), None)


class Page(HTMLParser):
    def __init__(self, *runs, timing=("--no-timing",)):
        super().__init__()
        self.tags, self.sections, self.texts = set(), [], []
        self.result = netcli("report", *runs, *REFERENCE, *timing)
        self.feed(Path("report.html").read_text("utf-8"))
        self.text = "".join(self.texts)

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        if tag == "section":
            self.sections.append(dict(attrs)["id"])

    def handle_data(self, data):
        self.texts.append(data)
