"""What an exported `.py` runs: its `predict`, and its command. The bundler copies this module."""

import base64
import io
import json
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from netcli.data import Preprocessor, kind_of
from netcli.data.kinds.text import read_prompt
from netcli.errors import InputError, input_error
from netcli.export.python_inputs import PythonInputs
from netcli.inference.csv_output import write_csv
from netcli.inference.outputs import Decoder, PredictionChunk
from netcli.interchange.onnx_export.runtime import run
from netcli.readers.quotes import NO_QUOTE
from netcli.spec.sources import FileSource

ROWS_AT_ONCE = 128  # which bounds the memory that images take
USAGE = "run it as `python {} DATA [OPTION=VALUE ...] > predictions.csv`"
HEADERS = {"true": True, "false": False} | {str(rows): rows for rows in range(2, 10)}
OPTIONS: dict[str, Callable[[str], Any]] = {
    "separator": lambda text: chr(ord(text.replace("\\t", "\t"))),
    "header": lambda text: HEADERS[text.lower()],
    "skip": lambda text: abs(int(text)),
    "footer": lambda text: abs(int(text)),
    "quote": lambda text: text if text == NO_QUOTE else chr(ord(text.encode("ascii"))),
    "decimal": lambda text: {".": ".", ",": ","}[text],
    "sheet": lambda text: int(text) if text.isdecimal() else text,
    "encoding": lambda text: "a".encode(text) and text,
}
CONTAINERS = {each.__name__: each for each in (dict, frozenset, list, set, tuple)}
PACKAGES = {"PIL": "pillow"}  # by the name of the module, where that differs


class Model:
    """`packed` holds the graph, the weights and the preprocessor, whose classes are `classes`."""

    def __init__(self, packed: str, classes: Sequence[type]) -> None:
        def restore(value: dict[str, Any]) -> Any:
            if (kind := value["type"]) in CONTAINERS:
                return CONTAINERS[kind](value["items"])
            return classes[kind](**dict(value["items"]))

        with np.load(io.BytesIO(base64.b64decode(packed)), allow_pickle=False) as archive:
            model = json.loads(archive["model"].tobytes())
            self._arrays = {int(name): archive[name] for name in archive if name.isdigit()}
            stored = json.loads(archive["preprocessor"].tobytes(), object_hook=restore)
        self.preprocessor: Preprocessor = stored
        self._block, self._dtypes = model["block"], model["dtypes"]
        self.inputs = {port["name"]: port for port in model["inputs"]}
        self.outputs = {port["name"]: port for port in model["outputs"]}
        ports = {name: [self.inputs[x] for x in own] for name, own in model["ports"].items()}
        self._python_inputs = PythonInputs(stored, ports)
        targets = {target.name: target for target in stored.targets}
        self._decoder = Decoder(model["names"], [targets[name] for name in model["targets"]])

    def predict(self, rows: Any = None, /, **named: Any) -> dict[str, np.ndarray]:
        """Return the outputs by name, each an array with a row for each row given.

        Give the inputs by name: in a dict, a data frame, a list of dicts, or as keywords. A lone
        input needs no name.
        """
        if isinstance(rows, list) and rows and isinstance(rows[0], dict):
            rows = {name: [row.get(name) for row in rows] for name in set().union(*rows)}
        if isinstance(rows, Mapping) or hasattr(rows, "columns"):
            named = {name: rows[name] for name in getattr(rows, "columns", rows)} | named
        elif rows is not None:
            if len({port["source"] for port in self.inputs.values()}) > 1:
                raise ValueError(f"name the inputs, which are {list(self.inputs)}")
            named = dict.fromkeys(self.inputs, rows)
        try:
            stored = self._python_inputs.encode(named)
        except InputError as error:
            raise ValueError(error.problems[0].message) from None
        starts = range(0, len(stored[0]), ROWS_AT_ONCE)
        return self._decoder.arrays(
            self._run([x[at : at + ROWS_AT_ONCE] for x in stored] for at in starts)
        )

    def main(self, arguments: list[str]) -> None:
        """Write predictions for a file as CSV, as `netcli predict` does."""
        try:
            sys.stdout.reconfigure(encoding="utf-8", newline="")  # type: ignore[union-attr]
            write_csv(self._predictions(_parse_source(arguments)), sys.stdout)
        except BrokenPipeError:  # the reader, such as `head`, has had enough
            sys.exit(1)
        except ModuleNotFoundError as error:
            module = (error.name or str(error)).partition(".")[0]
            print(
                f"error: this file needs `pip install {PACKAGES.get(module, module)}`",
                file=sys.stderr,
            )
            sys.exit(2)
        except InputError as error:
            for problem in error.problems:
                place, hint = problem.place or "", problem.help and f"\nhelp: {problem.help}"
                print(f"error: {place}{': ' * bool(place)}{problem.message}{hint}", file=sys.stderr)
            sys.exit(2)

    def _predictions(self, source: FileSource) -> Iterator[PredictionChunk]:
        preprocessor = self.preprocessor
        if preprocessor.has_masks and self._decoder.targets:
            hint = "import this and call predict, or write the masks with `netcli predict`"
            raise input_error("this model predicts masks, which CSV cannot hold", help=hint)
        if text := preprocessor.text:
            if text.is_chat:
                hint = "use `netcli predict` or `serve`, or export it with `--for transformers`"
                raise input_error("this gives one token's probabilities, not a reply", help=hint)
            tokens = read_prompt(source, text).tolist()
            if not self._decoder.targets:
                raise input_error(
                    "named outputs need a whole context: import this, and call predict"
                )
            has_positions = len(next(iter(self.outputs.values()))["shape"]) > 1
            (logits,) = self._run([[text.padded(tokens, has_positions)]])
            logits = logits[:, len(tokens) - 1] if has_positions else logits
            yield PredictionChunk({}, self._decoder.columns([logits]), [])
            return
        for chunk in kind_of(preprocessor).chunks(source, preprocessor, history=False):
            split = chunk.split
            batches = np.split(split.positions, range(ROWS_AT_ONCE, len(split), ROWS_AT_ONCE))
            outputs = self._run([x.at(batch) for x in split.inputs.values()] for batch in batches)
            for decision in chunk.decisions:
                print(f"read: {decision}", file=sys.stderr)
            for warning in chunk.warnings:
                print(f"warning: {warning}", file=sys.stderr)
            yield self._decoder.predictions(chunk, outputs, preprocessor.window)

    def _run(self, batches: Any) -> list[np.ndarray]:
        """Return the raw outputs for all `batches`, each of which lists the stored inputs."""
        pieces = [
            run(self._block, list(map(np.asarray, batch, self._dtypes)), self._arrays)
            for batch in batches
        ]
        return list(map(np.concatenate, zip(*pieces, strict=True)))


def _parse_source(arguments: list[str]) -> FileSource:
    """Return the source that the command names. Its options are those of a source in a config."""
    program, *given = arguments
    hint = f"the options are {', '.join(OPTIONS)}"
    if not given or given[0] in ("-h", "--help"):
        raise input_error(USAGE.format(program), help=hint)
    options = {}
    for argument in given[1:]:
        name, _, text = argument.partition("=")
        try:
            options[name] = OPTIONS[name](text)
        except (LookupError, TypeError, ValueError):
            raise input_error(f"cannot use the option `{argument}`", help=hint) from None
    return FileSource(path=Path(given[0]), **options)
