"""netcli's own server, around an exported model in ONNX Runtime."""

import json
import sys

import numpy as np
import onnxruntime

from netcli.inference.options import PredictOptions
from netcli.serving.app import make_app
from netcli.serving.server import run_app
from netcli.serving.service import to_json

DTYPES = {"tensor(string)": object, "tensor(double)": np.float64}


def main(path: str) -> None:
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(path, settings)
    inputs = {each.name: DTYPES[each.type] for each in session.get_inputs()}
    names = [each.name for each in session.get_outputs()]

    async def answer(body: bytes, options: PredictOptions) -> bytes:
        rows = json.loads(body)["instances"]
        feeds = {name: np.array([x[name] for x in rows], dtype) for name, dtype in inputs.items()}
        outputs = zip(*(each.tolist() for each in session.run(names, feeds)), strict=True)
        return to_json({"predictions": [dict(zip(names, row, strict=True)) for row in outputs]})

    def on_ready(url: str) -> None:
        print(f"{url}/predict", file=sys.stderr, flush=True)

    run_app(make_app("peer", {}, answer, 10**7), ("127.0.0.1", 0), on_ready)


if __name__ == "__main__":
    main(sys.argv[1])
