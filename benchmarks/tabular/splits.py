"""Write each table as `NAME/train.csv` and `NAME/test.csv`, and list them in `index.json`."""

import json
from pathlib import Path

from sklearn.model_selection import train_test_split

from benchmarks.tabular.cases import CASES, TUNING

SEED = 0
TEST_FRACTION = 0.3
MIN_CLASS_ROWS = 4  # so that both files have every class


def write_split(name: str, folder: Path, data: Path | None) -> int:
    """Write a table's files unless `folder` already has them, and return its number of rows."""
    index_file = folder / "index.json"
    index = json.loads(index_file.read_text()) if index_file.exists() else {}
    if name in index and (folder / name).exists():
        return index[name]["rows"]

    case = CASES[name]
    table = case.source.read(data).drop(columns=case.drop.split()).dropna(subset=case.target)
    if case.max_rows:
        table = table.sample(case.max_rows, random_state=SEED)
    classes = None
    if case.task != "regression":
        table = table[table.groupby(case.target).transform("size") >= MIN_CLASS_ROWS]
        classes = table[case.target]
    table = table.convert_dtypes()  # or integers with missing values are written as 3.0
    train, test = train_test_split(
        table, test_size=TEST_FRACTION, random_state=SEED, stratify=classes
    )

    (folder / name).mkdir(parents=True, exist_ok=True)
    train.to_csv(folder / name / "train.csv", index=False)
    test.to_csv(folder / name / "test.csv", index=False)
    index[name] = {
        "target": case.target,
        "task": case.task,
        "part": "tuning" if name in TUNING else "held_out",
        "rows": len(table),
        "columns": table.shape[1] - 1,
    }
    index_file.write_text(json.dumps(index, indent=2))
    return len(table)
