"""The data sets that are scored. None of them may be used to tune `init`."""

from dataclasses import dataclass
from pathlib import Path

from benchmarks.processes import PROJECT


@dataclass(frozen=True)
class Case:
    file: str
    target: str
    origin: str = ""  # where to get a file that the project does not ship
    test: str = ""  # a source in place of init's test split; FOLDER is the folder of `file`

    def find(self, folder: Path | None) -> Path | None:
        folders = [PROJECT / "data", *([folder.resolve()] if folder else [])]
        names = [self.file, f"{self.file}.gz"]
        return next((path for at in folders for name in names for path in at.rglob(name)), None)


CASES = {
    "adult": Case("adult.data", "-1"),
    "adult-official": Case(
        "adult.data",
        "-1",
        test='{path: "FOLDER/adult.test.gz", skip: 1, '
        'labels: {">50K.": ">50K", "<=50K.": "<=50K"}}',
    ),
    "california": Case("housing.csv", "median_house_value", "https://github.com/ageron/data"),
    "penguins": Case("penguins.csv", "species"),
    "penguins-raw": Case(
        "penguins_raw.csv", "Species", "https://allisonhorst.github.io/palmerpenguins/"
    ),
    "digits": Case("digits.csv", "-1"),
}
